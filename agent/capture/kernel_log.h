/* The OOM killer's victims, as the kernel's log names them. */
#pragma once

#include "common/base/map.h"
#include "common/base/procfs.h"

struct fs_oom_kill {
	pid_t pid;
	int64_t time;	   /* when it was read, on the boot clock */
	uint64_t death_id; /* the same for every reader of the log */
	char name[FS_COMM_MAX];
	char message[512];
};

struct fs_kernel_log {
	int fd; /* polls readable when there are records; -1 if the log is closed to us, or its PIDs are not
		   ours */
	uint64_t kills; /* that have been read; the kernel counts a victim again when it kills the rest of its
			   cgroup */
	struct fs_map recent; /* by PID, in order of time */
};

/* It gives the records from now on. */
struct fs_kernel_log fs_kernel_log_open(void);
void fs_kernel_log_close(struct fs_kernel_log *log);
/* Gives each victim once, and does not wait. False if there is no further one just now. */
bool fs_kernel_log_next_kill(struct fs_kernel_log *log, struct fs_oom_kill *ret);
/* Lends the kill of that process, if it has been read lately; else NULL. */
const struct fs_oom_kill *fs_kernel_log_recall(const struct fs_kernel_log *log, pid_t pid);
/* One record of /dev/kmsg. False unless the kernel itself wrote it, about a kill. */
bool fs_kernel_log_parse(const char *record, struct fs_oom_kill *ret);
/* What identifies a death in this boot, from any numbers that do. Never 0. */
uint64_t fs_death_id(uint64_t space, uint64_t number, int64_t time);
