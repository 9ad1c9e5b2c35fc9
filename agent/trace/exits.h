/* The tracer's side of agent/runtime/exits.h: deaths that are an exit status. */
#pragma once

#include "agent/trace/suspects.h"
#include "agent/trace/tracees.h"

/* Zeroed, it sees no such deaths. */
struct fs_exits {
	bool is_on;
	struct fs_suspects suspects;
	int64_t next_wake, next_sweep;
};

/* From now on it hears of what is attached and detached. It must not move. */
void fs_exits_start(struct fs_exits *exits, struct fs_tracees *tracees);
/* Call for every stop, before the tracees hear of it. True if its signal is ours, and not to be delivered. */
bool fs_exits_on_stop(struct fs_exits *exits, const struct fs_tracees *tracees, pid_t tid, int stop);
/*
 * For a thread that has stopped at its exit with `status`. Returns the PID if that is its process's death,
 * and else 0. `out` is then a capture, or is empty if none could be had. `last_faults` has a struct
 * fs_capture_fault by thread ID, as a handler may end the process with an exit.
 */
pid_t fs_exits_judge(struct fs_exits *exits, pid_t tid, int status, const struct fs_map *last_faults,
		     size_t budget, struct fs_descriptors *out);
/* Call at least once a second. */
void fs_exits_tick(struct fs_exits *exits);
void fs_exits_fini(struct fs_exits *exits);
