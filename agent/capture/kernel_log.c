#include "agent/capture/kernel_log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "common/base/file.h"
#include "common/base/hash.h"
#include "proto/clocks.h"

/* The kernel gives the first PID namespace this inode. */
#define INITIAL_PID_NAMESPACE 0xEFFFFFFCU
#define KILLED ": Killed process "

uint64_t fs_death_id(uint64_t space, uint64_t number, int64_t time)
{
	char text[128];
	snprintf(text, sizeof text, "%s %" PRIu64 " %" PRIu64 " %" PRId64, fs_clocks_read().boot_id, space,
		 number, time);
	struct fs_hash hash = fs_hash_bytes(text, strlen(text));
	return fs_hash_short(&hash) ?: 1;
}

int fs_kernel_log_open(void)
{
	struct stat namespace;
	if (stat("/proc/self/ns/pid", &namespace) < 0 || namespace.st_ino != INITIAL_PID_NAMESPACE)
		return -1;
	FS_AUTO(fd) int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat device;
	bool is_log = log >= 0 && fstat(log, &device) == 0 && device.st_rdev == makedev(1, 11);
	return is_log && lseek(log, 0, SEEK_END) >= 0 ? fs_take_fd(&log) : -1;
}

/* "PRIORITY,SEQUENCE,TIME,FLAGS;REASON: Killed process PID (NAME) total-vm:..." */
bool fs_kernel_log_parse(const char *record, struct fs_oom_kill *ret)
{
	char *rest = NULL;
	/* What a program writes to the log has a facility above the three bits of the level. */
	bool is_kernels = strtoul(record, &rest, 10) < 8 && *rest == ',';
	uint64_t sequence = is_kernels ? strtoull(rest + 1, NULL, 10) : 0;
	const char *text = is_kernels ? strchr(rest, ';') : NULL,
		   *killed = text ? strstr(text, KILLED) : NULL;
	/* Other records quote names that a process chose, but none starts with words alone. */
	if (!killed || text + 1 + strspn(text + 1, "MOabcdefghijklmnopqrstuvwxyz_() ") != killed)
		return false;
	pid_t pid = (pid_t)strtol(killed + strlen(KILLED), &rest, 10);
	const char *name_end = strstr(rest, ") total-vm:");
	if (pid <= 0 || !name_end || name_end < rest + 2)
		return false;
	*ret = (struct fs_oom_kill){ .pid = pid, .death_id = fs_death_id(0, sequence, 0) };
	snprintf(ret->name, sizeof ret->name, "%.*s", (int)(name_end - rest - 2), rest + 2);
	snprintf(ret->message, sizeof ret->message, "%.*s", (int)strcspn(text + 1, "\n"), text + 1);
	return true;
}

bool fs_kernel_log_next_kill(int log, struct fs_oom_kill *ret)
{
	for (char record[8 * FS_KIB];;) {
		ssize_t size = read(log, record, sizeof record - 1);
		if (size < 0 && errno == EPIPE) /* records were overwritten; the next read goes on */
			continue;
		if (size <= 0)
			return false;
		record[size] = '\0';
		if (fs_kernel_log_parse(record, ret))
			return true;
	}
}
