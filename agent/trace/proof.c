#include "agent/trace/proof.h"

#include <elf.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "agent/capture/probe.h"
#include "common/base/file.h"

enum {
	RANDOM_BYTES = 16,
	STUCK_MAX = 512
};

static atomic_size_t discarding;

bool fs_proof_is_harmless(int fd, bool from_root)
{
	struct statfs system;
	if (from_root)
		return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
	/* fstat and fstatfs would wait for a FUSE server. */
	struct statx file;
	struct stat proc;
	return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &file) == 0 &&
	       stat("/proc/self", &proc) == 0 &&
	       proc.st_dev == makedev(file.stx_dev_major, file.stx_dev_minor);
}

bool fs_proof_holds(int fd, pid_t reader)
{
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(fd) int proc = open(fs_proc_path(path, reader, ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
	FS_AUTO(fd) int memory = openat(proc, "mem", O_RDONLY | O_CLOEXEC);
	struct stat theirs, ours;
	if (fstat(fd, &theirs) < 0 || fstat(memory, &ours) < 0 ||
	    (theirs.st_dev == ours.st_dev && theirs.st_ino != ours.st_ino))
		return false;
	/*
	 * The file may have been opened before an exec that gave privileges, and be kept alive by another
	 * process. Each exec gets new random bytes from the kernel.
	 */
	uint64_t address = fs_probe_auxiliary(proc, AT_RANDOM, NULL);
	uint8_t seen[RANDOM_BYTES], expected[RANDOM_BYTES];
	return fs_read_at(fd, seen, sizeof seen, address) &&
	       fs_read_at(memory, expected, sizeof expected, address) &&
	       memcmp(seen, expected, sizeof seen) == 0;
}

static void *close_all(void *argument)
{
	FS_AUTO(free) struct fs_descriptors *descriptors = argument;
	size_t count = descriptors->count;
	fs_descriptors_close(descriptors);
	discarding -= count;
	return NULL;
}

void fs_discard(struct fs_descriptors *descriptors)
{
	struct fs_descriptors *copy = malloc(sizeof *copy);
	discarding += descriptors->count; /* without memory or a thread, they stay open and counted */
	if (copy) {
		pthread_t thread;
		pthread_attr_t attributes;
		sigset_t all;
		*copy = *descriptors;
		sigfillset(&all);
		pthread_attr_init(&attributes);
		pthread_attr_setsigmask_np(&attributes, &all);
		pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
		if (pthread_create(&thread, &attributes, close_all, copy) != 0)
			free(copy);
		pthread_attr_destroy(&attributes);
	}
	descriptors->count = 0;
}

bool fs_discard_is_clogged(void)
{
	return discarding >= STUCK_MAX;
}
