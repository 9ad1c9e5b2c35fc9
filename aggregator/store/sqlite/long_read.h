/*
 * A read of profiles that may take long. While a snapshot is held the log cannot start anew, so it keeps
 * taking new ones. One step of a series is always read in one, and so each batch counts once.
 */
#pragma once

#include "aggregator/store/sqlite/tables.h"

/* Zeroed, with the first field set, it is ready for use. */
struct fs_long_read {
	struct fs_db *db; /* inside a transaction */
	int64_t snapshot_ends;
	int64_t removals, freed_ids; /* at the start */
};

/* For the query's first connection: takes the first snapshot, and tells the range that is left to read. */
FS_MUST_CHECK struct fs_error *fs_long_read_begin(struct fs_long_read *read, const struct fs_filter *filter,
						  struct fs_thinning *ret);

/* For these two, no statement is under way. This one gives the snapshot up until the next statement. */
FS_MUST_CHECK struct fs_error *fs_long_read_rest(struct fs_long_read *read);
/* Before each small part of the work: rests if the snapshot is old, and waits while the log is being emptied.
 */
FS_MUST_CHECK struct fs_error *fs_long_read_go_on(struct fs_long_read *read);

/*
 * At the end. Passes `error` on, unless retention has overtaken the read since the range was as in `then`.
 * A removal that was under way then matters only if it may have led to the error, or to another series' rows.
 */
FS_MUST_CHECK struct fs_error *fs_long_read_confirm(struct fs_long_read *read, const struct fs_filter *filter,
						    const struct fs_thinning *then, struct fs_error *error);
