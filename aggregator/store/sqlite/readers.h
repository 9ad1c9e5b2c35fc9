/* The connections that read, each with a snapshot of its own. Thread-safe. */
#pragma once

#include "aggregator/store/sqlite/checkpoints.h"
#include "common/base/array.h"

struct fs_readers {
	const char *path;
	const struct fs_checkpoints *checkpoints;
	atomic_int spare_cores;
	pthread_mutex_t mutex;
	FS_ARRAY(struct fs_db *) idle;
};

/* Borrows both. */
void fs_readers_init(struct fs_readers *readers, const char *path, const struct fs_checkpoints *checkpoints);
/* Accepts a zeroed one. */
void fs_readers_fini(struct fs_readers *readers);

/* As `begin` and `end` in struct fs_sql_store. */
FS_MUST_CHECK struct fs_error *fs_readers_begin(struct fs_readers *readers, int64_t deadline,
						struct fs_db **ret);
FS_MUST_CHECK struct fs_error *fs_readers_end(struct fs_readers *readers, struct fs_db *db,
					      struct fs_error *error);

/* The same for a query's further thread. NULL on a failure, and if all cores but one have such a thread. */
struct fs_db *fs_readers_hire(struct fs_readers *readers, int64_t deadline);
void fs_readers_dismiss(struct fs_readers *readers, struct fs_db *db);
