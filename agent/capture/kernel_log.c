#include "agent/capture/kernel_log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/hash.h"
#include "proto/clocks.h"

/* The kernel gives the first PID namespace this inode. */
#define INITIAL_PID_NAMESPACE 0xEFFFFFFCU
#define KILLED ": Killed process "
/* Long enough for a victim to stop for its tracer, and too short for PIDs to come round. */
#define MEMORY_SPAN (10 * FS_SECOND)

uint64_t fs_death_id(uint64_t space, uint64_t number, int64_t time)
{
	char text[128];
	snprintf(text, sizeof text, "%s %" PRIu64 " %" PRIu64 " %" PRId64, fs_clocks_read().boot_id, space,
		 number, time);
	struct fs_hash hash = fs_hash_bytes(text, strlen(text));
	return fs_hash_short(&hash) ?: 1;
}

static int open_device(void)
{
	struct stat namespace;
	if (stat("/proc/self/ns/pid", &namespace) < 0 || namespace.st_ino != INITIAL_PID_NAMESPACE)
		return -1;
	FS_AUTO(fd) int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat device;
	bool is_log = log >= 0 && fstat(log, &device) == 0 && device.st_rdev == makedev(1, 11);
	return is_log && lseek(log, 0, SEEK_END) >= 0 ? fs_take_fd(&log) : -1;
}

struct fs_kernel_log fs_kernel_log_open(void)
{
	return (struct fs_kernel_log){ .fd = open_device() };
}

void fs_kernel_log_close(struct fs_kernel_log *log)
{
	fs_cleanup_fd(&log->fd);
	fs_map_fini(&log->recent);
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
	*ret = (struct fs_oom_kill){ .pid = pid,
				     .time = fs_clock_boot(),
				     .death_id = fs_death_id(0, sequence, 0) };
	snprintf(ret->name, sizeof ret->name, "%.*s", (int)(name_end - rest - 2), rest + 2);
	snprintf(ret->message, sizeof ret->message, "%.*s", (int)strcspn(text + 1, "\n"), text + 1);
	return true;
}

const struct fs_oom_kill *fs_kernel_log_recall(const struct fs_kernel_log *log, pid_t pid)
{
	const struct fs_oom_kill *kill = fs_map_get(&log->recent, &pid, sizeof pid);
	return kill && fs_clock_boot() - kill->time < MEMORY_SPAN ? kill : NULL;
}

/* False if it is known already. */
static bool remember(struct fs_kernel_log *log, const struct fs_oom_kill *kill)
{
	log->kills++;
	for (struct fs_oom_kill *oldest;
	     (oldest = fs_map_first(&log->recent)) && kill->time - oldest->time >= MEMORY_SPAN;)
		fs_map_remove(&log->recent, oldest);
	bool added = true;
	struct fs_oom_kill *entry =
		fs_map_put(&log->recent, &kill->pid, sizeof kill->pid, sizeof *entry, &added);
	if (entry && added)
		*entry = *kill;
	return !entry || added;
}

bool fs_kernel_log_next_kill(struct fs_kernel_log *log, struct fs_oom_kill *ret)
{
	for (char record[8 * FS_KIB];;) {
		ssize_t size = read(log->fd, record, sizeof record - 1);
		if (size < 0 && errno == EPIPE) /* records were overwritten; the next read goes on */
			continue;
		if (size <= 0)
			return false;
		record[size] = '\0';
		if (fs_kernel_log_parse(record, ret) && remember(log, ret))
			return true;
	}
}
