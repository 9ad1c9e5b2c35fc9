/*
 * Adds up the snapshots of `sample`: which stacks and threads the CPU time went to. The time between two
 * snapshots goes to the stacks that the thread was running in at them, and never to one that it slept in.
 */
#pragma once

#include "agent/inspect/outline.h"
#include "agent/inspect/snapshot.h"

/* The only frame of the stack that has the time of threads which were never seen running. */
#define FS_UNSEEN_FUNCTION "[between snapshots]"

/* Zeroed, it is empty. */
struct fs_costs {
	uint32_t snapshots, starting, exiting, uninterruptible;
	uint32_t late;	    /* threads that had no CPU on which to stop */
	uint32_t spared;    /* stacks that are cut because a stop could have shortened a write */
	uint32_t in_kernel; /* stacks that have frames of the kernel */
	int64_t cpu;	    /* of all threads */
	int64_t shared_cpu; /* of intervals in which a thread slept at both ends; set by the export */
	int64_t unseen_cpu; /* likewise, of threads that were never seen running in their own code */
	bool is_full;	    /* it takes no further snapshot */

	struct fs_outliner outliner;
	struct fs_outline outline;
	struct fs_map stacks, threads, sightings;
	FS_ARRAY(uint64_t) pauses;
	size_t frames_held;
};

/* `is_first` of its process: all the time that its threads have used was before. */
FS_MUST_CHECK struct fs_error *fs_costs_add(struct fs_costs *costs, struct fs_snapshot *snapshot,
					    bool is_first);
/* Call once. Sets the counts, frames, stacks, threads and pauses, which live in `arena`. */
FS_MUST_CHECK struct fs_error *fs_costs_export(struct fs_costs *costs, struct fs_arena *arena,
					       Fs__SampleReport *report);
void fs_costs_fini(struct fs_costs *costs);
#define fs_cleanup_costs fs_costs_fini
