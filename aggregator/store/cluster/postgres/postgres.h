/* The connections of one store to PostgreSQL, and their transactions. Thread-safe. */
#pragma once

#include "aggregator/store/cluster/postgres/connection.h"
#include "aggregator/store/sql/operations.h"

struct fs_postgres;

/* Creates or migrates the schema. FS_UNSUPPORTED: it is of a later version, and was not touched. */
FS_MUST_CHECK struct fs_error *fs_postgres_open(const struct fs_postgres_settings *settings,
						struct fs_postgres **ret);
void fs_postgres_close(struct fs_postgres *postgres); /* accepts NULL */
FS_DEFINE_CLEANUP(postgres, fs_postgres_close)

/* An idle connection, or a new one. */
FS_MUST_CHECK struct fs_error *fs_postgres_take(struct fs_postgres *postgres, struct fs_pg **ret);
void fs_postgres_give_back(struct fs_postgres *postgres, struct fs_pg *pg);

/* As in struct fs_sql_store. */
FS_MUST_CHECK struct fs_error *fs_postgres_begin(struct fs_postgres *postgres, enum fs_transaction kind,
						 int64_t deadline, struct fs_db **ret);
FS_MUST_CHECK struct fs_error *fs_postgres_end(struct fs_postgres *postgres, enum fs_transaction kind,
					       struct fs_db *db, struct fs_error *error);
/* First in a transaction of the kind FS_WRITE_DELIVERY: waits for any other of the same host or run. */
FS_MUST_CHECK struct fs_error *fs_postgres_lock_host(struct fs_db *db, const struct fs_delivery *delivery);

/* Waits for a lock that all aggregators share. *ret holds it until it is given to fs_postgres_unlock. */
FS_MUST_CHECK struct fs_error *fs_postgres_lock(struct fs_postgres *postgres, const char *name,
						bool is_exclusive, struct fs_pg **ret);
void fs_postgres_unlock(struct fs_postgres *postgres, struct fs_pg *holder); /* accepts NULL */

/* FS_UNAVAILABLE if a later release has migrated the schema since. Then no transaction begins any more. */
FS_MUST_CHECK struct fs_error *fs_postgres_check_version(struct fs_postgres *postgres, struct fs_db *db);

/* schema.c */
/* FS_UNSUPPORTED: it is a later one. */
FS_MUST_CHECK struct fs_error *fs_postgres_read_version(struct fs_db *db, int64_t *ret);
/* Runs its own transaction. */
FS_MUST_CHECK struct fs_error *fs_postgres_migrate(struct fs_pg *pg);
