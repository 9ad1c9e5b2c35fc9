/*
 * A runtime may start a child that attaches to the process and writes a dump of it. A process has only one
 * tracer, so we let go for as long as that child lives. The process waits for it, and so dies only once we
 * are back.
 */
#pragma once

#include "agent/trace/tracees.h"

/* Zeroed, it is empty. */
struct fs_dumpers {
	struct fs_map parents; /* by the dumper's PID */
};

/*
 * Call at each stop. A new thread and its creator stop in either order: `is_first` says that this is the new
 * one, and that it has come first. True if the thread itself has been let go.
 */
bool fs_dumpers_on_stop(struct fs_dumpers *dumpers, pid_t tid, int stop, bool is_first);
/* Call when a thread has exited, before it is reaped. */
void fs_dumpers_on_exit(struct fs_dumpers *dumpers, struct fs_tracees *tracees, pid_t tid);
/* The process is no longer wanted. */
void fs_dumpers_on_release(struct fs_dumpers *dumpers, pid_t pid);
