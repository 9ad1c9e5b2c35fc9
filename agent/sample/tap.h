/*
 * A tap is the set of CPU-clock events that samples one process and the children it starts, or one cgroup.
 * The kernel takes the samples, and never stops the target. Closing a tap, or our death, removes every trace
 * of it.
 */
#pragma once

#include "agent/sample/rings.h"

struct fs_tap_event {
	uint64_t id; /* as in its records; a later event has a higher one */
	int fd;
};

/* Zeroed, it is closed. */
struct fs_tap {
	FS_ARRAY(struct fs_tap_event) events;
	bool counts_lost; /* the kernel is new enough to; else only its records tell */
	bool user_only;	  /* we may not sample time in the kernel */
};

/* With `from_exec`, sampling starts at the process's next exec. FS_GONE: it has ended. */
FS_MUST_CHECK struct fs_error *fs_tap_open_process(struct fs_tap *tap, const struct fs_rings *rings,
						   pid_t pid, bool from_exec);
/* `cgroup` is a descriptor of its directory, in the hierarchy that has the perf_event controller. */
FS_MUST_CHECK struct fs_error *fs_tap_open_cgroup(struct fs_tap *tap, const struct fs_rings *rings,
						  int cgroup);

struct fs_tap_totals {
	int64_t cpu_time; /* all that has passed, whether a sample fell into it or not */
	uint64_t lost;	  /* records; 0 unless the tap counts them */
};

struct fs_tap_totals fs_tap_read(const struct fs_tap *tap);
void fs_tap_close(struct fs_tap *tap);
