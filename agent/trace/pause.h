/* A process that stays stopped while an inspector reads it, under a lease: a stalled inspector hangs nothing.
 */
#pragma once

#include "agent/trace/hold.h"
#include "agent/trace/tracees.h"
#include "common/base/clock.h"

#define FS_LEASE_DEFAULT (5 * FS_SECOND)
#define FS_LEASE_MAX (60 * FS_SECOND)

/* Zeroed, there is none. Its owner ends it once it has expired. */
struct fs_pause {
	pid_t pid;
	int64_t expires;
	fs_pids threads;
};

/* For FS_LEASE_DEFAULT. False when memory runs out; end it all the same. */
bool fs_pause_begin(struct fs_pause *pause, struct fs_tracees *tracees, pid_t pid, const fs_hold *hold);
/* Keeps one more thread, of any process, in its stop until the pause ends. */
bool fs_pause_join(struct fs_pause *pause, struct fs_tracees *tracees, pid_t tid);
/* It lasts for `lease` from now, or for FS_LEASE_MAX. */
void fs_pause_renew(struct fs_pause *pause, int64_t lease);
/* FS_NEVER if there is none. */
int64_t fs_pause_deadline(const struct fs_pause *pause);
/* The tracer's loop finds the stops again, and deals with them. */
void fs_pause_end(struct fs_pause *pause, struct fs_tracees *tracees);
