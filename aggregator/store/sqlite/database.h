/* One SQLite connection with its prepared statements. For one thread at a time. */
#pragma once

#include <sqlite3.h>

#include "common/base/hash_index.h"
#include "common/base/map.h"
#include "proto/message.h"

struct fs_db {
	sqlite3 *handle;
	struct fs_map statements; /* by the address of their SQL, which is always a literal */
	int64_t deadline;	  /* on the boot clock; 0 for none */
	/* Some of those that it has met since it last rolled back. */
	struct fs_hash_index stack_ids, frame_ids;
	bool has_tally; /* the SQL function of tallies.c, and what it adds to */
	void *tallying;
};

/* A bound parameter. The bytes are borrowed until the statement ends. */
struct fs_value {
	int type; /* SQLITE_INTEGER, SQLITE_TEXT or SQLITE_BLOB; 0 ends a list */
	int64_t integer;
	const void *data;
	size_t size;
};

#define FS_INT(value) ((struct fs_value){ .type = SQLITE_INTEGER, .integer = (int64_t)(value) })
#define FS_TEXT(text) ((struct fs_value){ .type = SQLITE_TEXT, .data = (text) })
#define FS_BLOB(bytes, count) ((struct fs_value){ .type = SQLITE_BLOB, .data = (bytes), .size = (count) })
#define FS_VALUES(...) ((const struct fs_value[]){ __VA_ARGS__, { 0 } })

FS_MUST_CHECK struct fs_error *fs_db_open(const char *path, struct fs_db **ret);
void fs_db_close(struct fs_db *db); /* accepts NULL */
FS_DEFINE_CLEANUP(db, fs_db_close)
void fs_db_forget_ids(struct fs_db *db);

/* In all of these `values` may be NULL. */
FS_MUST_CHECK struct fs_error *fs_db_run(struct fs_db *db, const char *sql, const struct fs_value *values);
/* The first column of the first row; 0 if there is no row. */
FS_MUST_CHECK struct fs_error *fs_db_integer(struct fs_db *db, const char *sql, const struct fs_value *values,
					     int64_t *ret);
/* The ID that `select` finds or, failing that, `insert` makes. Each takes as many of the values as it uses.
 */
FS_MUST_CHECK struct fs_error *fs_db_intern(struct fs_db *db, const char *select, const char *insert,
					    const struct fs_value *values, int64_t *ret);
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

/* A running query. A failure ends its rows, and fs_rows_check tells of it. */
struct fs_rows {
	struct fs_db *db;
	sqlite3_stmt *statement;
	int result;
};

struct fs_rows fs_db_query(struct fs_db *db, const char *sql, const struct fs_value *values);
bool fs_rows_next(struct fs_rows *rows);
FS_MUST_CHECK struct fs_error *fs_rows_check(const struct fs_rows *rows);
void fs_cleanup_rows(struct fs_rows *rows);

int64_t fs_rows_integer(const struct fs_rows *rows, int column);
/* Lent until the next row. */
ProtobufCBinaryData fs_rows_blob(const struct fs_rows *rows, int column);
/* NULL when memory runs out. */
const char *fs_rows_text(const struct fs_rows *rows, int column, struct fs_arena *arena);
FS_MUST_CHECK struct fs_error *fs_rows_message(const struct fs_rows *rows, int column, struct fs_arena *arena,
					       const ProtobufCMessageDescriptor *type, void *ret);

/* Consumes `cause`: data that we stored does not read back. */
FS_ERROR_MAKER static inline struct fs_error *fs_db_damaged(struct fs_error *cause)
{
	if (cause->code == FS_NOMEM)
		return cause;
	cause->code = FS_OS;
	return fs_error_remedy(fs_error_wrap(cause, "the store is damaged"),
			       "restore the data directory from a backup");
}
