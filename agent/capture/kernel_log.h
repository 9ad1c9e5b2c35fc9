/* The OOM killer's victims, as the kernel's log names them. */
#pragma once

#include "common/base/procfs.h"

struct fs_oom_kill {
	pid_t pid;
	uint64_t death_id; /* the same for every reader of the log */
	char name[FS_COMM_MAX];
	char message[512];
};

/* A descriptor that gives the records from now on; -1 if the log is closed to us, or its PIDs are not ours.
 */
int fs_kernel_log_open(void);
/* Does not wait. False if there is no further kill just now. */
bool fs_kernel_log_next_kill(int log, struct fs_oom_kill *ret);
/* One record of /dev/kmsg. False unless the kernel itself wrote it, about a kill. */
bool fs_kernel_log_parse(const char *record, struct fs_oom_kill *ret);
/* What identifies a death in this boot, from any numbers that do. Never 0. */
uint64_t fs_death_id(uint64_t space, uint64_t number, int64_t time);
