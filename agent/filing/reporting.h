/*
 * The agent's end of filing. It owns the queue of captures, runs a reporter while any wait there, and moves
 * what was filed to the uplink. Driven by the caller's loop, on one thread.
 */
#pragma once

#include "agent/filing/storms.h"
#include "agent/uplink/uplink.h"
#include "proto/filing.pb-c.h"

struct fs_reporting;

/* What reporting asks of, and tells, those who know the processes. */
struct fs_reporting_hooks {
	bool (*is_watched)(void *context, pid_t pid); /* for each capture of the core handler's */
	/* For each full report. */
	void (*on_report)(void *context, const struct fs_listed_death *death, bool out_of_memory);
	void *context;
};

/* Borrows `uplink`. The caller holds the lock on the state directory. */
FS_MUST_CHECK struct fs_error *fs_reporting_open(const Fs__FilingSettings *settings, struct fs_uplink *uplink,
						 struct fs_reporting **ret);
/* Takes on other settings, with the same state directory. */
void fs_reporting_configure(struct fs_reporting *reporting, const Fs__FilingSettings *settings);
/*
 * Has the waiting captures filed, and submits them. After `deadline` a reporter goes on alone. Returns how
 * many crashes the reporters have had in all. `hooks` may be NULL if there has been no turn.
 */
uint64_t fs_reporting_close(struct fs_reporting *reporting, const struct fs_reporting_hooks *hooks,
			    int64_t deadline);

/* Whether to take the captures of the core handler. At first it does not. */
void fs_reporting_expect_handlers(struct fs_reporting *reporting, bool expects);
/* Lends the tail of the queue. */
int fs_reporting_queue(const struct fs_reporting *reporting);
/* Call fs_reporting_turn when this is readable, and at least once a second. */
int fs_reporting_fd(const struct fs_reporting *reporting);

void fs_reporting_turn(struct fs_reporting *reporting, const struct fs_reporting_hooks *hooks);

/* For --drain: waits for any filer that is at work in the state directory, and submits all that is filed
 * there. */
void fs_reporting_drain(const char *state_dir, struct fs_uplink *uplink);
