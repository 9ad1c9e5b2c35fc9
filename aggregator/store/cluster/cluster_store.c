#include "aggregator/store/cluster/cluster_store.h"

#include "aggregator/store/cluster/cluster.h"
#include "common/base/random.h"
#include "common/base/text.h"

static struct fs_error *begin(struct fs_store *store, enum fs_transaction kind, int64_t deadline,
			      struct fs_db **ret)
{
	return fs_postgres_begin(FS_CLUSTER(store)->postgres, kind, deadline, ret);
}

static struct fs_error *end(struct fs_store *store, enum fs_transaction kind, struct fs_db *db,
			    struct fs_error *error)
{
	return fs_postgres_end(FS_CLUSTER(store)->postgres, kind, db, error);
}

static void close_store(struct fs_store *store)
{
	struct fs_cluster *cluster = FS_CLUSTER(store);
	fs_cluster_leave(cluster);
	fs_clickhouse_close(cluster->clickhouse);
	fs_pg_close(cluster->mailbox);
	fs_postgres_close(cluster->postgres);
	free(cluster);
}

struct fs_error *fs_cluster_connect(const struct fs_store_settings *settings, struct fs_store **ret)
{
	struct fs_cluster *cluster = malloc(sizeof *cluster);
	FS_NEED(cluster);
	*cluster = (struct fs_cluster){ .sql = { { .ops = &fs_cluster_store }, begin, end },
					.settings = *settings,
					.marks = fs_cluster_marks(cluster),
					.mutex = PTHREAD_MUTEX_INITIALIZER,
					.stop = PTHREAD_COND_INITIALIZER,
					.mailbox_mutex = PTHREAD_MUTEX_INITIALIZER,
					.sweep_mutex = PTHREAD_MUTEX_INITIALIZER };
	FS_AUTO(store) struct fs_store *store = &cluster->sql.base;
	uint8_t random[sizeof cluster->name / 2];
	fs_random_bytes(random, sizeof random);
	fs_text_hex(cluster->name, random, sizeof random);
	FS_TRY(fs_clickhouse_open(&cluster->settings.clickhouse, &cluster->marks, &cluster->clickhouse));
	FS_TRY(fs_postgres_open(&cluster->settings.postgres, &cluster->postgres));
	*ret = fs_take(store);
	return NULL;
}

static struct fs_error *open_store(const struct fs_store_settings *settings, struct fs_store **ret)
{
	FS_AUTO(store) struct fs_store *store = NULL;
	FS_TRY(fs_cluster_connect(settings, &store));
	FS_TRY(fs_cluster_join(FS_CLUSTER(store)));
	/* Only now, so that either this sees a migration begin, or that sees this member. */
	FS_TRY(fs_cluster_check_whole(FS_CLUSTER(store)));
	*ret = fs_take(store);
	return NULL;
}

static struct fs_error *backup(const char *data_dir FS_UNUSED, const char *to FS_UNUSED)
{
	return fs_error_remedy(fs_error_new(FS_USAGE, "a cluster's data is not in the data directory"),
			       "back up PostgreSQL and ClickHouse with their own tools");
}

static bool owns_file(const char *name FS_UNUSED)
{
	return false;
}

const struct fs_store_ops fs_cluster_store = { .name = "cluster",
					       .peers = &fs_cluster_peers,
					       .open = open_store,
					       .close = close_store,
					       .put = fs_cluster_put,
					       .maintain = fs_cluster_maintain,
					       .expire = fs_cluster_expire,
					       .get_thinning = fs_cluster_get_thinning,
					       .backup = backup,
					       .owns_file = owns_file,
					       .merge_profiles = fs_cluster_merge_profiles,
					       .slice_profiles = fs_cluster_slice_profiles,
					       .sum_profiles = fs_cluster_sum_profiles,
					       .merge_depths = fs_cluster_merge_depths,
					       .visit_frames = fs_cluster_visit_frames,
					       .list_throws = fs_cluster_list_throws,
					       .recall_throws = fs_cluster_recall_throws,
					       .find_next_profile = fs_cluster_find_next_profile,
					       FS_SQL_OPERATIONS };
