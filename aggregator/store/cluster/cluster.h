/* What the files of this folder share. Each section names the file that owns it. */
#pragma once

#include <stdatomic.h>

#include "aggregator/store/cluster/clickhouse/clickhouse.h"
#include "aggregator/store/cluster/postgres/postgres.h"
#include "aggregator/store/sql/sweep.h"

struct fs_cluster {
	struct fs_sql_store sql;
	struct fs_store_settings settings;
	struct fs_postgres *postgres;
	struct fs_clickhouse *clickhouse;
	struct fs_marks marks;
	char name[33]; /* as a member */

	pthread_mutex_t mutex; /* for the next three */
	pthread_cond_t stop;
	bool stopping;
	char unready[FS_ERROR_TEXT_MAX]; /* why ClickHouse's schema is not known to be ours; empty once it is
					  */
	pthread_t watchers[2];
	size_t watcher_count;

	pthread_mutex_t mailbox_mutex;
	struct fs_pg *mailbox; /* listens for letters; may be NULL */

	pthread_mutex_t sweep_mutex;
	struct fs_sweep sweep;
	bool expires_profiles; /* the pass is at ClickHouse */
};

#define FS_CLUSTER(store) ((struct fs_cluster *)(store))

/* cluster_store.c: opens it without becoming a member. */
FS_MUST_CHECK struct fs_error *fs_cluster_connect(const struct fs_store_settings *settings,
						  struct fs_store **ret);

/* watch.c: being a member, and the health of both databases. */
FS_MUST_CHECK struct fs_error *fs_cluster_join(struct fs_cluster *cluster);
void fs_cluster_leave(struct fs_cluster *cluster);
/* Creates or migrates its schema, under a lock. */
FS_MUST_CHECK struct fs_error *fs_cluster_prepare_clickhouse(struct fs_cluster *cluster);
/* Fails until that has succeeded. */
FS_MUST_CHECK struct fs_error *fs_cluster_need_clickhouse(struct fs_cluster *cluster);

/* migration.c: FS_UNAVAILABLE while a migration has begun and not finished. */
FS_MUST_CHECK struct fs_error *fs_cluster_check_whole(struct fs_cluster *cluster);
/* migration_tables.c */
struct fs_migration;
FS_MUST_CHECK struct fs_error *fs_cluster_copy_tables(struct fs_store *store, struct fs_db *from,
						      const struct fs_migration *migration);

/* peers.c */
extern const struct fs_peer_ops fs_cluster_peers;

/* marks.c */
struct fs_marks fs_cluster_marks(struct fs_cluster *cluster);

/* put.c, upkeep.c and profiles.c: as in store.h. */
#define FS_CLUSTER_OPERATION(name) __typeof__(*((struct fs_store_ops *)0)->name) fs_cluster_##name
FS_CLUSTER_OPERATION(put);
FS_CLUSTER_OPERATION(maintain);
FS_CLUSTER_OPERATION(expire);
FS_CLUSTER_OPERATION(get_thinning);
FS_CLUSTER_OPERATION(merge_profiles);
FS_CLUSTER_OPERATION(slice_profiles);
FS_CLUSTER_OPERATION(sum_profiles);
FS_CLUSTER_OPERATION(merge_depths);
FS_CLUSTER_OPERATION(visit_frames);
FS_CLUSTER_OPERATION(list_throws);
FS_CLUSTER_OPERATION(recall_throws);
FS_CLUSTER_OPERATION(find_next_profile);

/* placement.c: what the limits make of a batch's samples and throws. */
struct fs_known_stacks {
	bool *is_stored;		 /* for each of the delivery's stacks */
	const struct fs_stack **deepest; /* for each profile; NULL unless it is deep enough for a warning */
};

/* Draws on the allowances, raises the alerts of stacks and exceptions, and appends what it has decided. */
FS_MUST_CHECK struct fs_error *fs_cluster_place(const struct fs_arrival *arrival,
						const struct fs_known_stacks *known, struct fs_buffer *out);
FS_MUST_CHECK struct fs_error *fs_cluster_apply_placement(const struct fs_delivery *delivery,
							  const struct fs_known_stacks *known,
							  const struct fs_buffer *placement,
							  struct fs_arena *arena,
							  struct fs_placed_batch *ret);
/* Its row in `throw_sites`. */
struct fs_hash fs_cluster_site_key(const char *type, const struct fs_hash *stack);
