/*
 * A tap is the set of events that samples one process and the children it starts, one cgroup, or the host.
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
	const int *program; /* that of its rings */
	bool counts_lost;   /* the kernel is new enough to; else only its records tell */
	bool needs_pieces;  /* its samples have no stack but what the program copies */
	bool inherited;	    /* by the threads and children that start later */
	bool user_only;	    /* we may not sample time in the kernel */
};

struct fs_tap_target {
	enum {
		FS_TAP_PROCESS,
		FS_TAP_CGROUP,
		FS_TAP_HOST,
		FS_TAP_BREAKPOINT, /* a sample each time that a process or its forks reach `address`, until
				      they exec */
	} kind;
	int id; /* a PID; or a descriptor of the cgroup's directory, in the hierarchy with the perf_event
		   controller */
	bool from_exec; /* sampling starts at the process's next exec */
	bool with_kernel_stack;
	bool copies_stack; /* even if the rings' program does */
	int64_t period;	   /* CPU time between samples */
	uint64_t address;
};

/* Since Linux 6.0. */
bool fs_tap_kernel_counts_lost(void);

/* FS_GONE: the process has ended. */
FS_MUST_CHECK struct fs_error *fs_tap_open(struct fs_tap *tap, const struct fs_rings *rings,
					   const struct fs_tap_target *target);

/* False, with nothing changed, if its events are inherited: the kernel would not change the copies. */
bool fs_tap_set_period(const struct fs_tap *tap, int64_t period);

struct fs_tap_totals {
	int64_t cpu_time; /* all that has passed, sampled or not; for the host, idle time too */
	uint64_t lost;	  /* records; 0 unless the tap counts them */
};

struct fs_tap_totals fs_tap_read(const struct fs_tap *tap);
void fs_tap_close(struct fs_tap *tap);
