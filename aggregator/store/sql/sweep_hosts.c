/* Hosts that are gone, and what only they refer to. */
#include "aggregator/store/sql/sweep.h"

struct fs_error *fs_sweep_footprints(struct fs_sweep *sweep, bool *ret_done)
{
	FS_TRY(fs_db_run(
		sweep->db,
		"DELETE FROM footprints WHERE id IN (SELECT id FROM footprints WHERE last_time < ? LIMIT 64)",
		FS_VALUES(FS_INT(sweep->footprint_horizon))));
	*ret_done = !fs_db_changes(sweep->db);
	return *ret_done || sweep->footprint_horizon != sweep->horizons.of[FS_TIER_DAYS]
		       ? NULL
		       : fs_sql_raise_mark(sweep->db, FS_MARK_PROFILES, sweep->footprint_horizon);
}

/* Their releases stay, as a resolved crash would regress in an old release that seemed new. */
struct fs_error *fs_sweep_workloads(struct fs_sweep *sweep, bool *ret_done)
{
	return fs_sweep_page(sweep, FS_PAGE_BY("workloads", "id"),
			     "DELETE FROM workloads WHERE id BETWEEN ? AND ?"
			     " AND NOT EXISTS (SELECT 1 FROM sources WHERE workload = workloads.id)",
			     sweep->horizons.of[FS_TIER_DAYS], ret_done);
}

struct fs_error *fs_sweep_threads(struct fs_sweep *sweep, bool *ret_done)
{
	return fs_sweep_page(
		sweep, FS_PAGE_BY("threads", "id"),
		"DELETE FROM threads WHERE id BETWEEN ? AND ?"
		" AND NOT EXISTS (SELECT 1 FROM workloads WHERE release_id = threads.release_id)",
		sweep->horizons.of[FS_TIER_DAYS], ret_done);
}

/* A host at a time. Nobody could end the incident of a silent agent once that is gone. */
struct fs_error *fs_sweep_agents(struct fs_sweep *sweep, bool *ret_done)
{
	int64_t horizon = sweep->horizons.of[FS_TIER_DAYS], host = 0;
	if (horizon)
		FS_TRY(fs_db_integer(sweep->db,
				     "SELECT min(host) FROM agents WHERE host > ? AND last_seen < ?",
				     FS_VALUES(FS_INT(sweep->cursor), FS_INT(horizon)), &host));
	*ret_done = !host;
	sweep->cursor = host;
	return host ? fs_sql_drop_agents(sweep->db, host, horizon, "Retention has removed the agent.",
					 sweep->last_wall, &(size_t){ 0 })
		    : NULL;
}

struct fs_error *fs_sweep_hosts(struct fs_sweep *sweep, bool *ret_done)
{
	int64_t horizon = sweep->horizons.of[FS_TIER_DAYS];
	FS_TRY(fs_sweep_page(sweep, FS_PAGE_BY("hosts", "id"),
			     "DELETE FROM hosts WHERE id BETWEEN ? AND ? AND last_seen < ?"
			     " AND NOT EXISTS (SELECT 1 FROM sources WHERE host = hosts.id)"
			     " AND NOT EXISTS (SELECT 1 FROM agents WHERE host = hosts.id)",
			     horizon, ret_done));
	/* At once, as the next host may get the same ID. */
	return horizon && fs_db_changes(sweep->db)
		       ? fs_db_run(
				 sweep->db,
				 "DELETE FROM limited WHERE NOT EXISTS (SELECT 1 FROM hosts WHERE id = host)",
				 NULL)
		       : NULL;
}
