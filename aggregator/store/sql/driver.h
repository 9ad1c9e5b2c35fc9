/*
 * One connection to an SQL database, for one thread at a time. The statements of this folder are in the SQL
 * that SQLite and PostgreSQL share, with these of SQLite's ways, which a driver must take: ? and ?N for
 * parameters, hints for the planner, `rowid`, iif, and min and max of two.
 */
#pragma once

#include "aggregator/store/filter.h"
#include "common/base/array.h"
#include "common/base/map.h"
#include "proto/message.h"

struct fs_db {
	const struct fs_db_driver *driver;
	void *handle;
	struct fs_map statements; /* by the address of their SQL, which is always a literal */
	int64_t deadline;	  /* on the boot clock; 0 for none */
};

enum fs_value_type {
	FS_VALUE_INTEGER = 1,
	FS_VALUE_BOOLEAN,
	FS_VALUE_TEXT,
	FS_VALUE_BLOB
};

/* A bound parameter. The bytes are borrowed until the statement ends. */
struct fs_value {
	enum fs_value_type type; /* 0 ends a list */
	int64_t integer;
	const void *data;
	size_t size;
};

#define FS_INT(value) ((struct fs_value){ .type = FS_VALUE_INTEGER, .integer = (int64_t)(value) })
#define FS_BOOL(value) ((struct fs_value){ .type = FS_VALUE_BOOLEAN, .integer = (bool)(value) })
#define FS_TEXT(text) ((struct fs_value){ .type = FS_VALUE_TEXT, .data = (text) })
#define FS_BLOB(bytes, count) ((struct fs_value){ .type = FS_VALUE_BLOB, .data = (bytes), .size = (count) })
#define FS_VALUES(...) ((const struct fs_value[]){ __VA_ARGS__, { 0 } })

/* A running query. A failure ends its rows, and fs_rows_check tells of it. */
struct fs_rows {
	struct fs_db *db;
	void *statement;
	int result;
};

struct fs_source_deaths {
	int64_t source;
	uint64_t count;
	int64_t last;
};

typedef FS_ARRAY(struct fs_source_deaths) fs_death_tallies;

/* Each has the contract of the function below that calls it. */
struct fs_db_driver {
	void (*close)(struct fs_db *db);
	struct fs_rows (*query)(struct fs_db *db, const char *sql, const struct fs_value *values);
	struct fs_rows (*scan)(struct fs_db *db, const char *sql, const struct fs_value *values);
	struct fs_error *(*insert)(struct fs_db *db, const char *sql, const struct fs_value *values,
				   int64_t *ret_id);
	size_t (*count_changes)(const struct fs_db *db);
	struct fs_error *(*exclude)(struct fs_db *db); /* NULL if there is only ever one writer */
	bool (*next_row)(struct fs_rows *rows);
	struct fs_error *(*check_rows)(const struct fs_rows *rows);
	void (*end_rows)(struct fs_rows *rows);
	int64_t (*get_integer)(const struct fs_rows *rows, int column);
	ProtobufCBinaryData (*get_blob)(const struct fs_rows *rows, int column);
	/* A signature's deaths in the filter's range, in order of their sources. NULL if GROUP BY is fast
	 * enough. */
	struct fs_error *(*tally_deaths)(struct fs_db *db, int64_t signature, const struct fs_filter *filter,
					 fs_death_tallies *out);
};

/* Accepts NULL. */
static inline void fs_db_close(struct fs_db *db)
{
	if (db)
		db->driver->close(db);
}
FS_DEFINE_CLEANUP(db, fs_db_close)

/* Wherever there are `values`, they may be NULL. */
static inline struct fs_rows fs_db_query(struct fs_db *db, const char *sql, const struct fs_value *values)
{
	return db->driver->query(db, sql, values);
}

/* For a SELECT whose rows may be too many to hold at once. Only inside a transaction. */
static inline struct fs_rows fs_db_scan(struct fs_db *db, const char *sql, const struct fs_value *values)
{
	return db->driver->scan(db, sql, values);
}

FS_MUST_CHECK struct fs_error *fs_db_run(struct fs_db *db, const char *sql, const struct fs_value *values);
/* The first column of the first row; 0 if there is no row. */
FS_MUST_CHECK struct fs_error *fs_db_integer(struct fs_db *db, const char *sql, const struct fs_value *values,
					     int64_t *ret);
/* The ID that `select` finds or, failing that, `insert` makes. Each takes as many of the values as it uses.
 */
FS_MUST_CHECK struct fs_error *fs_db_intern(struct fs_db *db, const char *select, const char *insert,
					    const struct fs_value *values, int64_t *ret);

/* Likewise for a row of the delivery's host, which no other transaction can be adding. */
FS_MUST_CHECK struct fs_error *fs_db_intern_own(struct fs_db *db, const char *select, const char *insert,
						const struct fs_value *values, int64_t *ret);
/* As fs_db_integer. If it gives 0, no other transaction adds that row before this one ends. */
FS_MUST_CHECK struct fs_error *fs_db_find_or_exclude(struct fs_db *db, const char *select,
						     const struct fs_value *values, int64_t *ret);

/* For one row of a table that has an `id`. */
FS_MUST_CHECK static inline struct fs_error *fs_db_insert(struct fs_db *db, const char *sql,
							  const struct fs_value *values, int64_t *ret_id)
{
	return db->driver->insert(db, sql, values, ret_id);
}

/* How many rows the last statement has inserted, updated or deleted. */
static inline size_t fs_db_changes(const struct fs_db *db)
{
	return db->driver->count_changes(db);
}

/*
 * The deliveries of several hosts may be written at once, and each has only its host's rows to itself. Call
 * this before changing others, or reading those that such a change rests on. It waits for any transaction
 * that has called it, and keeps the next waiting until this one ends.
 */
FS_MUST_CHECK static inline struct fs_error *fs_db_exclude(struct fs_db *db)
{
	return db->driver->exclude ? db->driver->exclude(db) : NULL;
}

static inline bool fs_rows_next(struct fs_rows *rows)
{
	return rows->db->driver->next_row(rows);
}

FS_MUST_CHECK static inline struct fs_error *fs_rows_check(const struct fs_rows *rows)
{
	return rows->db->driver->check_rows(rows);
}

static inline void fs_cleanup_rows(struct fs_rows *rows)
{
	rows->db->driver->end_rows(rows);
}

/* 0 for NULL, and 0 or 1 for a boolean. */
static inline int64_t fs_rows_integer(const struct fs_rows *rows, int column)
{
	return rows->db->driver->get_integer(rows, column);
}

/* Also of a text. Lent until the next row. */
static inline ProtobufCBinaryData fs_rows_blob(const struct fs_rows *rows, int column)
{
	return rows->db->driver->get_blob(rows, column);
}

/* NULL when memory runs out. */
const char *fs_rows_text(const struct fs_rows *rows, int column, struct fs_arena *arena);
FS_MUST_CHECK struct fs_error *fs_rows_message(const struct fs_rows *rows, int column, struct fs_arena *arena,
					       const ProtobufCMessageDescriptor *type, void *ret);

/* Consumes `cause`: data that we stored does not read back. */
FS_ERROR_MAKER static inline struct fs_error *fs_db_damaged(struct fs_error *cause)
{
	if (cause->code == FS_NOMEM || cause->code == FS_TIMEOUT)
		return cause;
	cause->code = FS_OS;
	return fs_error_remedy(fs_error_wrap(cause, "the store is damaged"),
			       "restore the data directory from a backup");
}

FS_ERROR_MAKER static inline struct fs_error *fs_db_late(void)
{
	return fs_error_remedy(fs_error_new(FS_TIMEOUT, "the query ran past its deadline"),
			       "narrow it with --since or --service, or raise --timeout");
}
