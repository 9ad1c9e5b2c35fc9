/* One SQLite connection with its prepared statements. For one thread at a time. */
#pragma once

#include <sqlite3.h>

#include "aggregator/store/sql/driver.h"
#include "common/base/hash_index.h"

/* What the `struct fs_db` of fs_db_open is the start of. */
struct fs_sqlite {
	struct fs_db db;
	/* Some of those that it has met since it last rolled back. */
	struct fs_hash_index stack_ids, frame_ids;
	size_t ids_max; /* of each; 0 for the default */
	bool has_tally; /* the SQL function of tallies.c, and what it adds to */
	void *tallying;
	const struct fs_checkpoints *checkpoints; /* those of its store, if it has one */
};

#define FS_SQLITE(connection) ((struct fs_sqlite *)(connection))

FS_MUST_CHECK struct fs_error *fs_db_open(const char *path, struct fs_db **ret);
void fs_db_forget_ids(struct fs_db *db);
/* Keeps the IDs of so many stacks, and pages in proportion. */
FS_MUST_CHECK struct fs_error *fs_db_size_caches(struct fs_db *db, size_t stacks);
/* Several statements without parameters. */
FS_MUST_CHECK struct fs_error *fs_db_script(struct fs_db *db, const char *sql);
/* Runs `sql`, a BEGIN. First it ends a transaction that there was no memory to roll back. */
FS_MUST_CHECK struct fs_error *fs_db_begin(struct fs_db *db, const char *sql);
/* Has -wal and -shm stay when `db` closes, as a full disk would have no room to make them at the next start.
 */
void fs_db_keep_log_files(struct fs_db *db);
/* Ends the transaction: commits unless there is an `error`, which it passes on. */
FS_MUST_CHECK struct fs_error *fs_db_finish(struct fs_db *db, struct fs_error *error);
/* Outside a transaction: moves the write-ahead log into the file, and cuts both short. False if a reader
 * needs it. */
bool fs_db_empty_log(struct fs_db *db);
/* Keeps the closing of `db` from moving what a write-ahead log holds into the file. */
void fs_db_spare_log(struct fs_db *db);
/* Copies `from`, inside its read transaction, into the empty database `to`. */
FS_MUST_CHECK struct fs_error *fs_db_copy(struct fs_db *from, struct fs_db *to);

/* tallies.c: for the driver. */
FS_MUST_CHECK struct fs_error *fs_sqlite_tally_deaths(struct fs_db *db, int64_t signature,
						      const struct fs_filter *filter, fs_death_tallies *out);
