/* The operations of store.h that need only the tables of this folder, each in a transaction of its own. */
#pragma once

#include "aggregator/store/sql/tables.h"

enum fs_transaction {
	FS_GLANCE,	   /* each statement stands alone */
	FS_READ,	   /* in one snapshot */
	FS_WRITE_DELIVERY, /* beside those of other hosts */
	FS_WRITE_COMMON,   /* as after fs_db_exclude. It changes no host's own rows. */
	FS_WRITE_ALL,	   /* while nobody else writes */
};

/* The start of a store that has these operations. */
struct fs_sql_store {
	struct fs_store base;
	/* If it sets *ret, `end` must follow, also after an error. */
	struct fs_error *(*begin)(struct fs_store *store, enum fs_transaction kind, int64_t deadline,
				  struct fs_db **ret);
	/* Commits unless there is an `error`, which it passes on. */
	struct fs_error *(*end)(struct fs_store *store, enum fs_transaction kind, struct fs_db *db,
				struct fs_error *error);
};

/* Evaluates `work`, which may use `db`, in a transaction, and gives its error or the commit's. */
#define FS_SQL_TRANSACTION(store, kind, deadline, work)                                                      \
	({                                                                                                   \
		const struct fs_sql_store *fs_owner = (const struct fs_sql_store *)(store);                  \
		struct fs_db *db = NULL;                                                                     \
		struct fs_error *fs_outcome = fs_owner->begin(store, kind, deadline, &db) ?: (work);         \
		db ? fs_owner->end(store, kind, db, fs_outcome) : fs_outcome;                                \
	})
#define FS_SQL_GLANCING(store, work) FS_SQL_TRANSACTION(store, FS_GLANCE, 0, work)
#define FS_SQL_READING(store, deadline, work) FS_SQL_TRANSACTION(store, FS_READ, deadline, work)
#define FS_SQL_WRITING(store, kind, work) FS_SQL_TRANSACTION(store, kind, 0, work)

// clang-format off
#define FS_SQL_EACH_OPERATION(X) \
	X(list_hosts) X(raise_silences) X(forget_hosts) X(list_sources) X(list_signatures) \
	X(get_occurrence) X(pick_occurrence) X(list_deaths) X(list_arrivals) X(get_last_minute) \
	X(visit_footprints) X(get_footprint) X(change_signature) X(get_rules) X(visit_reports) \
	X(find_owner) X(regroup) X(set_baseline) X(list_baselines) X(broadcast_alert) \
	X(list_alerts) X(list_held) X(put_digest) X(list_open) X(next_alert) \
	X(measure_backlog) X(hasten_alerts) X(record_attempt) X(adopt_alerts) X(add_token) \
	X(list_tokens) X(revoke_token) X(get_dossier)
// clang-format on

#define FS_SQL_DECLARE(name) __typeof__(*((struct fs_store_ops *)0)->name) fs_sql_do_##name;
FS_SQL_EACH_OPERATION(FS_SQL_DECLARE)

/* For the end of the initialiser of a struct fs_store_ops. */
#define FS_SQL_LIST(name) .name = fs_sql_do_##name,
#define FS_SQL_OPERATIONS FS_SQL_EACH_OPERATION(FS_SQL_LIST)
