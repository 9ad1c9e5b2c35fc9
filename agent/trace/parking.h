/* Parking a process for a debugger: it is left group-stopped and untraced, and taken back once it runs again.
 */
#pragma once

#include "agent/trace/hold.h"
#include "agent/trace/tracees.h"

/* Zeroed, there are none. */
struct fs_parking {
	struct fs_map by_pid;
	int64_t next_look;
};

/*
 * `hold` has its stopped threads. A signal that one has stopped for takes effect, unchanged, on SIGCONT.
 * False if the process did not stop; it is still traced then.
 */
bool fs_parking_park(struct fs_parking *parking, pid_t pid, fs_hold *hold);
/* It is not to be taken back. */
void fs_parking_forget(struct fs_parking *parking, pid_t pid);
/* Attaches to those that run again and have no debugger. Returns when to call next. */
int64_t fs_parking_collect(struct fs_parking *parking, struct fs_tracees *tracees);
void fs_parking_fini(struct fs_parking *parking);
