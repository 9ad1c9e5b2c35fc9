/*
 * When an agent counts as silent, and what is said of it. Silence is measured only while the aggregator could
 * have heard, on the boot clock: a stored time is only ever compared with the one before it. No I/O.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/clock.h"
#include "common/base/map.h"
#include "proto/alert.pb-c.h"

/* Stored: never renumber. */
enum fs_presence {
	FS_AGENT_UNEXPECTED = 0, /* it has stopped, or was last heard by a version that expected nobody */
	FS_AGENT_EXPECTED = 1,
	FS_AGENT_SILENT = 2, /* and its alert is raised */
};

/* Set the first two, and zero the rest. */
struct fs_roll {
	int64_t patience; /* beyond three flushes */
	int64_t interval; /* between two rounds; a much longer one means that we did not run */

	struct fs_map agents;
	uint64_t round, deaf_round; /* the second is the last after which calls may have failed */
	int64_t began;		    /* the last round */
	int64_t listened;	    /* in all */
	int64_t grace;		    /* yet to pass before those that backed off meanwhile are due */
	int64_t slow_until;	    /* agents may be backing off, though their calls are heard */
};

/* `hears`: calls are being stored. `last_heard` is how long ago any was; only the first round asks. */
void fs_roll_begin(struct fs_roll *roll, int64_t now, bool hears, int64_t last_heard);
/* After that, in a round in which calls are heard but refused, so that agents make them less often. */
void fs_roll_note_refusals(struct fs_roll *roll);
/* For each agent that is expected. */
FS_MUST_CHECK struct fs_error *fs_roll_call(struct fs_roll *roll, const Fs__AgentStatus *status,
					    int64_t last_seen, bool *ret_silent);
/* Forgets those that were not called. */
void fs_roll_end(struct fs_roll *roll);
void fs_roll_fini(struct fs_roll *roll);
#define fs_cleanup_roll fs_roll_fini

/* Tells an agent from all others of the fleet, and survives its restart. */
struct fs_agent_key {
	char text[33];
};

struct fs_agent_key fs_agent_key(const Fs__Host *host, const char *instance);
