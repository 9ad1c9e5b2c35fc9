/*
 * Sealed batches wait here, one file each, until the aggregator has acknowledged them. Past its bound the
 * spool drops the oldest profiles first, then repeats of a crash, and other crashes last, and counts what it
 * dropped. Counts that no batch has taken yet outlast the agent. Thread-safe.
 */
#pragma once

#include "agent/uplink/spool_file.h"

struct fs_spool;
struct fs_spool_entry;

/* Creates `path` if need be, and takes in the files that are there. `limit` is in bytes. */
FS_MUST_CHECK struct fs_error *fs_spool_open(const char *path, uint64_t limit, struct fs_spool **ret);
void fs_spool_close(struct fs_spool *spool); /* accepts NULL */
FS_DEFINE_CLEANUP(spool, fs_spool_close)
/* Holds from the next batch on. */
void fs_spool_set_limit(struct fs_spool *spool, uint64_t limit);

/*
 * A batch with crashes is on disk on return. One that the disk refuses waits in memory, within a bound.
 * Whatever happens, the batch is either kept or counted as dropped; an error only says why.
 */
FS_MUST_CHECK struct fs_error *fs_spool_put(struct fs_spool *spool, const Fs__Batch *batch);
/* Moves in the crash files that another process has left in `dir`, and returns their number. */
size_t fs_spool_adopt(struct fs_spool *spool, int dir);
/* Counts a loss that happened elsewhere. */
void fs_spool_count_dropped(struct fs_spool *spool, const struct fs_tally *tally);
/* The losses since the last call, for the next batch to report. */
struct fs_tally fs_spool_take_dropped(struct fs_spool *spool);

/* Lends the oldest crash, else, if allowed, the newest profile; NULL if none. It is safe until it is settled.
 */
struct fs_spool_entry *fs_spool_borrow(struct fs_spool *spool, bool crashes_only);
bool fs_spool_entry_has_crashes(const struct fs_spool_entry *entry);
/* FS_MALFORMED or FS_GONE: the file is damaged or missing. FS_UNSUPPORTED: it is of a later version. */
FS_MUST_CHECK struct fs_error *fs_spool_read(struct fs_spool *spool, const struct fs_spool_entry *entry,
					     struct fs_arena *arena, Fs__Batch **ret);

enum fs_spool_outcome {
	FS_SPOOL_DELIVERED,
	FS_SPOOL_TRY_AGAIN,
	FS_SPOOL_SET_ASIDE, /* stays, but is not offered again until fs_spool_reconsider */
	FS_SPOOL_DAMAGED,   /* or refused for good: is dropped */
};

void fs_spool_settle(struct fs_spool *spool, struct fs_spool_entry *entry, enum fs_spool_outcome outcome);

void fs_spool_reconsider(struct fs_spool *spool);

struct fs_spool_usage {
	uint64_t batches, bytes;
	uint64_t set_aside; /* of the batches */
	bool has_crashes;   /* that wait to be sent */
};

struct fs_spool_usage fs_spool_usage(struct fs_spool *spool);
