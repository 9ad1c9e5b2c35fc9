/* Roll-ups and retention, which one aggregator does for all. */
#include "aggregator/store/cluster/cluster.h"

#define DUTY "upkeep"
#define MARK_AUDIT "horizon.audit"
#define RETRY_INTERVAL FS_MINUTE

struct fs_error *fs_cluster_maintain(struct fs_store *store, int64_t now, bool *ret_more)
{
	bool leads = false;
	*ret_more = false;
	/* One that cannot do it leaves the duty to another. /healthz has the reason. */
	if (fs_failed(fs_cluster_need_clickhouse(FS_CLUSTER(store))))
		return NULL;
	FS_TRY(fs_cluster_peers.lead(store, DUTY, &leads));
	return leads ? fs_clickhouse_maintain(FS_CLUSTER(store)->clickhouse, now, ret_more) : NULL;
}

static struct fs_error *sweep_series(struct fs_sweep *sweep, bool *ret_done)
{
	return fs_sweep_page(sweep, FS_PAGE_BY("series", "source"),
			     "DELETE FROM series WHERE source BETWEEN ? AND ? AND last_time < ?",
			     sweep->horizons.of[FS_TIER_DAYS], ret_done);
}

/* A batch that stays unfinished for so long would be removed as soon as it came. */
static struct fs_error *sweep_notes(struct fs_sweep *sweep, bool *ret_done)
{
	const struct fs_value *horizon = FS_VALUES(FS_INT(sweep->horizons.of[FS_TIER_DAYS]));
	*ret_done = true;
	FS_TRY(fs_db_run(sweep->db, "DELETE FROM unfinished WHERE time < ?", horizon));
	return sweep->keeps_throw_sites
		       ? NULL
		       : fs_db_run(sweep->db, "DELETE FROM throw_sites WHERE last_time < ?", horizon);
}

static struct fs_error *sweep_sources(struct fs_sweep *sweep, bool *ret_done)
{
	return fs_sweep_page(
		sweep, FS_PAGE_BY("sources", "id"),
		"DELETE FROM sources WHERE id BETWEEN ?1 AND ?2 AND last_throw < ?3 AND last_memory < ?3"
		" AND NOT EXISTS (SELECT 1 FROM series WHERE source = sources.id)"
		" AND NOT EXISTS (SELECT 1 FROM occurrences WHERE source = sources.id)",
		sweep->horizons.of[FS_TIER_DAYS], ret_done);
}

static struct fs_error *begin_pass(struct fs_db *db, struct fs_cluster *cluster,
				   const struct fs_retention *retention, const Fs__Clocks *now)
{
	FS_AUTO(age_clock) struct fs_age_clock clock = { 0 };
	cluster->sweep.db = db;
	cluster->expires_profiles = true;
	FS_TRY(fs_sweep_begin(&cluster->sweep, retention, now, &clock));
	return fs_sql_set_mark(db, MARK_AUDIT, cluster->sweep.horizons.of[FS_TIER_AUDIT]);
}

/* Without ClickHouse the pass goes on, but spares all that its rows refer to. */
static struct fs_error *expire_profiles(struct fs_cluster *cluster)
{
	struct fs_sweep *sweep = &cluster->sweep;
	bool more = false;
	struct fs_error *error = fs_cluster_need_clickhouse(cluster)
					 ?: fs_clickhouse_expire(cluster->clickhouse, &sweep->horizons,
								 sweep->keeps_throw_sites, &more);
	cluster->expires_profiles = more && !error;
	if (error)
		sweep->horizons.of[FS_TIER_DAYS] = 0;
	return error;
}

static struct fs_error *do_chores(struct fs_db *db, struct fs_sweep *sweep)
{
	/* What is referred to comes after what refers to it. */
	static fs_chore *const chores[] = {
		sweep_series,	       sweep_notes,	 fs_sweep_footprints, fs_sweep_deaths,
		fs_sweep_last_minutes, fs_sweep_history, fs_sweep_outbox,     sweep_sources,
		fs_sweep_workloads,    fs_sweep_threads, fs_sweep_agents,     fs_sweep_hosts,
	};
	sweep->db = db;
	return fs_sweep_step(sweep, chores, FS_COUNT(chores));
}

static struct fs_error *step(struct fs_store *store, const struct fs_retention *retention,
			     const Fs__Clocks *now)
{
	struct fs_cluster *cluster = FS_CLUSTER(store);
	struct fs_sweep *sweep = &cluster->sweep;
	if (sweep->is_running && cluster->expires_profiles)
		return expire_profiles(cluster);
	struct fs_error *error = FS_SQL_WRITING(store, FS_WRITE_ALL,
						sweep->is_running ? do_chores(db, sweep)
								  : begin_pass(db, cluster, retention, now));
	if (error) /* the cursor is ahead of what was committed */
		*sweep = (struct fs_sweep){ .next_pass = now->boot_ns + RETRY_INTERVAL };
	return error;
}

struct fs_error *fs_cluster_expire(struct fs_store *store, const struct fs_retention *retention,
				   const Fs__Clocks *now, struct fs_expiry *ret)
{
	struct fs_cluster *cluster = FS_CLUSTER(store);
	bool leads = false;
	*ret = (struct fs_expiry){ 0 };
	FS_LOCK(&cluster->sweep_mutex);
	FS_TRY(fs_cluster_peers.lead(store, DUTY, &leads));
	cluster->sweep.is_running &= leads;
	if (leads && (cluster->sweep.is_running || now->boot_ns >= cluster->sweep.next_pass))
		FS_TRY(step(store, retention, now));
	ret->more = cluster->sweep.is_running;
	return FS_SQL_GLANCING(store, fs_sql_get_mark(db, MARK_AUDIT, &ret->audit_horizon));
}
