/* The tracer's catches: hands each the stops and exits of its family, and its inspector's orders. */
#pragma once

#include "agent/trace/catch.h"
#include "agent/trace/parking.h"

/* Called before a process is parked for a debugger. It may then die untraced, of a signal in `hold`. */
typedef void fs_parking_fn(void *context, const fs_hold *hold);

struct fs_catches {
	fs_parking_fn *before_parking;
	void *context;

	int wakers; /* polls readable when there is work for fs_catches_serve */
	struct fs_tracees tracees;
	struct fs_parking parking;
	FS_ARRAY(struct fs_catch *) all;
};

/*  End every catch before fs_catches_fini. */
FS_MUST_CHECK struct fs_error *fs_catches_init(struct fs_catches *catches, fs_parking_fn *before_parking,
					       void *context);
void fs_catches_fini(struct fs_catches *catches);
/* For a process that is traced. `out` gets the inspector's end of the line. 0 or an errno. */
int fs_catches_begin(struct fs_catches *catches, pid_t pid, const struct fs_catch_wishes *wishes,
		     const struct fs_entitlement *entitlement, struct fs_catch **ret,
		     struct fs_descriptors *out);
/* Frees it, whether or not it is over. */
void fs_catches_end(struct fs_catches *catches, struct fs_catch *catch);
/* Call for every stop. True if it has been dealt with, or is to last. `is_brake`: by another breakpoint of
 * ours. */
bool fs_catches_on_stop(struct fs_catches *catches, pid_t tid, int stop, bool is_brake);
/* Call with what waitid gave, once an exit has been reaped. */
void fs_catches_on_exit(struct fs_catches *catches, const siginfo_t *exit);
/* Call before detaching from a process for good. */
void fs_catches_on_release(struct fs_catches *catches, pid_t pid);
/* Call in every turn of the loop. Returns when the next is due at the latest. */
int64_t fs_catches_serve(struct fs_catches *catches);
