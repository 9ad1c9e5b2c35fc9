/*
 * One connection to PostgreSQL, for one thread at a time. No call waits for ever. Whatever goes wrong there
 * is FS_UNAVAILABLE, with a text that names PostgreSQL.
 */
#pragma once

#include <libpq-fe.h>

#include "aggregator/store/settings.h"
#include "aggregator/store/sql/driver.h"
#include "common/base/clock.h"

#define FS_PG_PATIENCE (30 * FS_SECOND)
/* An expression for a statement whose commit need not wait for the disk. */
#define FS_PG_LAZY_COMMIT "set_config('synchronous_commit', 'off', true)"

/*
 * Advisory locks, in the order in which they are taken. A write holds the first, shared unless it is to be
 * the only one. A delivery then holds its host's, and last comes that of fs_db_exclude.
 */
enum {
	FS_PG_LOCK_WRITING,
	FS_PG_LOCK_COMMON,
	FS_PG_LOCK_SCHEMA,
};

struct fs_pg {
	struct fs_db db;    /* its handle is the PGconn */
	int32_t lock_space; /* the first key of every lock: it stands for the schema */
	int64_t patience;   /* for one statement */
	bool is_broken;
	bool excludes; /* in this transaction */
	size_t changes;
	unsigned names; /* of statements and cursors, so far */
};

FS_MUST_CHECK struct fs_error *fs_pg_check_settings(const struct fs_postgres_settings *settings);
FS_MUST_CHECK struct fs_error *fs_pg_connect(const struct fs_postgres_settings *settings, struct fs_pg **ret);
void fs_pg_close(struct fs_pg *pg); /* accepts NULL */
FS_DEFINE_CLEANUP(pg, fs_pg_close)
/* Whether an idle one is outside any transaction, and the server has not ended it. */
bool fs_pg_is_sound(const struct fs_pg *pg);

/* Takes what a PQsend function returned, and gives the last result, which the caller clears. */
FS_MUST_CHECK struct fs_error *fs_pg_await(struct fs_pg *pg, int sent, PGresult **ret);
/* Several statements without parameters. Only numbers and our own words may be formatted into them. */
FS_MUST_CHECK FS_PRINTF(2, 3) struct fs_error *fs_pg_script(struct fs_pg *pg, const char *format, ...);
/* Adds `rows`, which are in the text format of COPY. The names are our own words. */
FS_MUST_CHECK struct fs_error *fs_pg_copy(struct fs_pg *pg, const char *table, const char *columns,
					  const struct fs_buffer *rows);
/* Waits until a channel that it listens to is notified, or until `deadline`. */
FS_MUST_CHECK struct fs_error *fs_pg_await_notice(struct fs_pg *pg, int64_t deadline);

/* statements.c */
extern const struct fs_db_driver fs_pg_driver;
