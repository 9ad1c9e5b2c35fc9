/* What a daemon tells systemd: its state, and that it makes progress. For one thread. */
#pragma once

#include "common/base/clock.h"

/* Zeroed, it tells nothing. */
struct fs_supervisor {
	bool listens;
	int64_t interval, next_feeding; /* the interval is 0 without a watchdog */
};

/* It is silent outside a service, and in a process that has only inherited the variables of one. */
struct fs_supervisor fs_supervisor_find(void);

void fs_supervisor_ready(const struct fs_supervisor *supervisor);
/* Until the next fs_supervisor_ready. */
void fs_supervisor_reloading(const struct fs_supervisor *supervisor);
void fs_supervisor_stopping(const struct fs_supervisor *supervisor);
/*
 * Call at each turn of the daemon's loop. Feeds the watchdog when that is due, unless `is_stuck` says that
 * another thread has stopped. Returns when to call again at the latest, on the boot clock, or FS_NEVER.
 */
int64_t fs_supervisor_turn(struct fs_supervisor *supervisor, bool (*is_stuck)(void *), void *context);
