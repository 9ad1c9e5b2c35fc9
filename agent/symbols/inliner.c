#include "agent/symbols/inliner.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "common/base/clock.h"
#include "common/base/limit.h"
#include "common/base/packet.h"
#include "common/elf/source_table.h"

#define MEMORY_MAX (1024 * FS_MIB)

enum {
	CPU_SECONDS_MAX = 120,
	NICENESS = 5,
};

/* The sanitizers need far more addresses than that. */
static struct fs_error *limit_memory(void)
{
#ifdef __SANITIZE_ADDRESS__
	return NULL;
#else
	return fs_limit_lower(RLIMIT_DATA, MEMORY_MAX);
#endif
}

static struct fs_error *write_table(struct fs_descriptors *files)
{
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	FS_AUTO(elf) struct fs_elf *shared = NULL;
	FS_TRY(fs_elf_open(dup(files->fds[FS_INLINER_DWARF]), &elf));
	if (files->count > FS_INLINER_SHARED_DWARF)
		FS_TRY(fs_elf_open(dup(files->fds[FS_INLINER_SHARED_DWARF]), &shared));
	return fs_source_table_write(elf, shared, files->fds[FS_INLINER_TABLE]);
}

struct fs_error *fs_inliner_serve(int socket)
{
	/* A file that kills us is no crash of the host's to report. */
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	FS_TRY(fs_limit_lower(RLIMIT_CPU, CPU_SECONDS_MAX) ?: limit_memory());
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);

	char order = 0;
	FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
	if (!fs_packet_await(socket, FS_NEVER) ||
	    fs_packet_receive(socket, &order, sizeof order, &files, 0) != FS_ARRIVED ||
	    files.count <= FS_INLINER_DWARF)
		return fs_error_new(FS_GONE, "the agent gave no orders");
	struct fs_inliner_answer answer = { "" };
	FS_AUTO(error) struct fs_error *error = write_table(&files);
	if (error)
		fs_error_format(error, answer.problem);
	fs_packet_send(socket, &answer, sizeof answer, NULL, 0);
	return NULL;
}
