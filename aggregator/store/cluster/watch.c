/* One thread for each database, so that ClickHouse cannot keep a member from giving signs of life. */
#include "aggregator/store/cluster/cluster.h"
#include "common/base/health.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/random.h"
#include "common/base/text.h"

#define BEAT_INTERVAL FS_SECOND
#define BEAT_PATIENCE (FS_MEMBER_PATIENCE / 2)
#define CHECK_INTERVAL (2 * FS_SECOND)

FS_GAUGE(database_up, "fleetstack_aggregator_database_up", "1 if its last check succeeded, else 0.",
	 "database");

/* False when it is to stop. */
static bool pause_for(struct fs_cluster *cluster, int64_t duration)
{
	int64_t until = fs_clock_boot() + duration;
	FS_LOCK(&cluster->mutex);
	while (!cluster->stopping && fs_wait_until(&cluster->stop, &cluster->mutex, until))
		;
	return !cluster->stopping;
}

/* Consumes `error`. */
static void tell(const char *part, struct fs_error *error)
{
	bool was_ill = fs_health_is_ill(part);
	fs_gauge(&database_up, !error, part);
	fs_health_tell(part, error, FS_NEVER);
	if (was_ill && !error) {
		fs_log(FS_LOG_INFO, "database_back", "%s works again", part);
		/* Its agents may have moved, and then no put would tell. */
		fs_health_tell(FS_HEALTH_OF_STORE, NULL, FS_NEVER);
	}
	if (was_ill)
		fs_error_free(error);
	else
		fs_log_failure(FS_LOG_ERROR, "database_down", error);
}

/* A member that was gone for a day starts afresh. */
static struct fs_error *bury_others(struct fs_db *db)
{
	return fs_db_run(db,
			 "WITH dead AS (UPDATE members SET lives = FALSE"
			 "  WHERE lives AND heard < now() - ? * interval '1 ms' RETURNING name),"
			 " gone AS (DELETE FROM members WHERE NOT lives AND heard < now() - interval '1 day' "
			 "RETURNING name),"
			 " unread AS (DELETE FROM letters WHERE member IN (SELECT name FROM dead))"
			 " DELETE FROM shared WHERE NOT lasts AND member IN (SELECT name FROM gone)",
			 FS_VALUES(FS_INT(FS_MEMBER_PATIENCE / FS_MILLISECOND)));
}

static struct fs_error *beat(struct fs_cluster *cluster, bool may_bury)
{
	struct fs_pg *pg = NULL;
	FS_TRY(fs_postgres_take(cluster->postgres, &pg));
	pg->patience = BEAT_PATIENCE;
	struct fs_error *error =
		fs_postgres_check_version(cluster->postgres, &pg->db)
			?: fs_db_run(
				   &pg->db,
				   "INSERT INTO members VALUES (?, now(), TRUE) ON CONFLICT (name)"
				   " DO UPDATE SET heard = now(), lives = TRUE RETURNING " FS_PG_LAZY_COMMIT,
				   FS_VALUES(FS_TEXT(cluster->name)));
	if (!error && may_bury)
		error = bury_others(&pg->db);
	fs_postgres_give_back(cluster->postgres, pg);
	return error;
}

/* Only a member whose own beats have got through for long enough can tell that another's silence means death.
 */
static void *watch_postgres(void *context)
{
	struct fs_cluster *cluster = context;
	int64_t last = fs_clock_boot(), steady_since = last;
	while (pause_for(cluster, BEAT_INTERVAL)) {
		int64_t now = fs_clock_boot();
		steady_since = now - last > BEAT_PATIENCE ? now : steady_since;
		last = now;
		struct fs_error *error = beat(cluster, now - steady_since > FS_MEMBER_PATIENCE);
		steady_since = error ? fs_clock_boot() + BEAT_INTERVAL : steady_since;
		tell("postgres", error);
	}
	return NULL;
}

struct fs_error *fs_cluster_need_clickhouse(struct fs_cluster *cluster)
{
	FS_LOCK(&cluster->mutex);
	return *cluster->unready ? fs_error_new(FS_UNAVAILABLE, "%s", cluster->unready) : NULL;
}

struct fs_error *fs_cluster_prepare_clickhouse(struct fs_cluster *cluster)
{
	struct fs_pg *holder = NULL;
	struct fs_error *error = fs_postgres_lock(cluster->postgres, "ClickHouse's schema", true, &holder)
					 ?: fs_clickhouse_migrate(cluster->clickhouse);
	fs_postgres_unlock(cluster->postgres, holder);
	FS_LOCK(&cluster->mutex);
	*cluster->unready = 0;
	if (error)
		fs_error_format(error, cluster->unready);
	return error;
}

static void *watch_clickhouse(void *context)
{
	struct fs_cluster *cluster = context;
	while (pause_for(cluster, CHECK_INTERVAL))
		tell(FS_HEALTH_OF_PROFILES, fs_failed(fs_cluster_need_clickhouse(cluster))
						    ? fs_cluster_prepare_clickhouse(cluster)
						    : fs_clickhouse_check(cluster->clickhouse));
	return NULL;
}

/*
 * If PostgreSQL was restored from a backup, ClickHouse has rows of sources that it no longer knows. So their
 * IDs keep ahead of the clock, and none is given out twice.
 */
static struct fs_error *skip_source_ids(struct fs_db *db)
{
	return fs_db_run(
		db,
		"SELECT setval(name, least_id) FROM pg_get_serial_sequence('sources', 'id') AS name,"
		" CAST(extract(epoch FROM now()) * 1000 AS int8) AS least_id WHERE nextval(name) < least_id",
		NULL);
}

struct fs_error *fs_cluster_join(struct fs_cluster *cluster)
{
	FS_TRY(FS_SQL_GLANCING(&cluster->sql.base, skip_source_ids(db)));
	/* Crashes are taken without it. */
	struct fs_error *error = fs_cluster_prepare_clickhouse(cluster);
	if (error && error->code != FS_UNAVAILABLE && error->code != FS_TIMEOUT)
		return error;
	tell(FS_HEALTH_OF_PROFILES, error);
	FS_TRY(beat(cluster, false));
	tell("postgres", NULL);
	void *(*const watchers[])(void *) = { watch_postgres, watch_clickhouse };
	for (size_t i = 0; i < FS_COUNT(watchers); cluster->watcher_count = ++i) {
		int result = pthread_create(&cluster->watchers[i], NULL, watchers[i], cluster);
		if (result)
			return fs_error_os(result, "start the thread that watches a database");
	}
	return NULL;
}

/* So that others take its duties at once. */
static struct fs_error *resign(struct fs_cluster *cluster)
{
	FS_AUTO(pg) struct fs_pg *pg = NULL;
	FS_TRY(fs_postgres_take(cluster->postgres, &pg));
	pg->patience = BEAT_PATIENCE;
	return fs_db_run(&pg->db,
			 "WITH unread AS (DELETE FROM letters WHERE member = ?1),"
			 " told AS (DELETE FROM shared WHERE NOT lasts AND member = ?1) DELETE FROM members "
			 "WHERE name = ?1",
			 FS_VALUES(FS_TEXT(cluster->name)));
}

void fs_cluster_leave(struct fs_cluster *cluster)
{
	if (!cluster->watcher_count)
		return;
	pthread_mutex_lock(&cluster->mutex);
	cluster->stopping = true;
	pthread_cond_broadcast(&cluster->stop);
	pthread_mutex_unlock(&cluster->mutex);
	while (cluster->watcher_count)
		pthread_join(cluster->watchers[--cluster->watcher_count], NULL);
	fs_error_free(resign(cluster));
}
