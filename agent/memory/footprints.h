/*
 * Follows the memory of the watched processes: decides whose turn it is to be read, keeps the readings, and
 * chooses what a batch carries. Its work in a round and in a batch is bounded, however many there are.
 * Times are on the boot clock. For one thread.
 */
#pragma once

#include "agent/discover/workload.h"
#include "agent/memory/limits.h"
#include "common/base/clock.h"
#include "proto/ingest.pb-c.h"

/* The caller holds a round this often, or at each flush if that is more often. */
#define FS_FOOTPRINTS_ROUND (250 * FS_MILLISECOND)

enum {
	FS_FOOTPRINTS_SENT_MAX = 256, /* running processes, the largest; and as many ended ones in a batch */
	FS_FOOTPRINTS_READ_MAX = 64,  /* in a round */
};

/* Zeroed, with `flush` set, it is ready for use. */
struct fs_footprints {
	int64_t flush;
	struct fs_map running; /* by PID */
	struct fs_map retired; /* oldest first */
	struct fs_limits limits;
	uint64_t round, retirements;
	int64_t next_report;
	uint32_t left_out; /* running processes that the last batch had no room for */
};

/* Names a process that has just been read. `program` holds the kernel's name for it, and may be changed. */
typedef void fs_footprint_namer(void *context, pid_t pid, struct fs_workload *ret,
				char program[static FS_NAME_MAX + 1]);

/* Call for each running process before each round. One that is not offered is given up. `has_run`: it has
 * been sampled since the last. */
void fs_footprints_offer(struct fs_footprints *footprints, pid_t pid, int64_t started, bool has_run,
			 int64_t now);
/* Reads those that are due. */
void fs_footprints_round(struct fs_footprints *footprints, int64_t now, fs_footprint_namer *name,
			 void *context);
/* Most execs show in /proc. One of the same program without address randomisation does not. */
void fs_footprints_note_exec(struct fs_footprints *footprints, pid_t pid, int64_t time);
/* Has the victim's curve go with the next batch, however short or small. False if there is none, or it went.
 */
bool fs_footprints_note_kill(struct fs_footprints *footprints, pid_t pid, int64_t started, int64_t now);

/* Sets the footprints of `batch`, in `arena`, and takes them as sent. `is_last`: none may wait for a later
 * one. */
FS_MUST_CHECK struct fs_error *fs_footprints_export(struct fs_footprints *footprints, int64_t now,
						    bool is_last, const struct fs_naming *naming,
						    struct fs_arena *arena, Fs__Batch *batch);
/* How often a process at rest is read, at the present number of them. */
int64_t fs_footprints_interval(const struct fs_footprints *footprints);
void fs_footprints_fini(struct fs_footprints *footprints);
