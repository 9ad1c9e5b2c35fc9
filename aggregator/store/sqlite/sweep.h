/* Retention's pass over the store, one chore after another. Each section names the file that owns it. */
#pragma once

#include "aggregator/store/sqlite/tables.h"

/* One bit for each ID below `limit`. */
struct fs_id_set {
	uint8_t *bits;
	int64_t limit;
};

/* Zeroed, no pass is under way. */
struct fs_sweep {
	/*
	 * A connection that does not enforce foreign keys, as that would search the largest tables whole for
	 * each row that goes. So each chore must itself know that nothing refers to what it removes.
	 */
	struct fs_db *db;
	bool is_running, is_over_size, log_is_long;
	bool is_stuck;	   /* another pass just now would not make the store smaller */
	int64_t next_pass; /* on the boot clock */
	int64_t last_wall; /* when the last pass began */
	struct fs_horizons horizons, squeezed;
	int64_t footprint_horizon;
	bool keeps_throw_sites;

	size_t chore;
	int64_t cursor; /* the chore's own. It starts below every ID and time. */

	struct fs_id_set used;
	int64_t last_rollup, last_sample, last_site, last_stack; /* whose references are in `used` */
};

/* Does a millisecond or so of work, inside its caller's transaction. It is called until it is done. */
typedef struct fs_error *fs_chore(struct fs_sweep *sweep, bool *ret_done);

/* sweep.c */
/* Opens `db` unless it is open. */
FS_MUST_CHECK struct fs_error *fs_sweep_connect(struct fs_sweep *sweep, const char *path);
/* As `expire` in store.h. Runs its own transaction, while nobody else writes. */
FS_MUST_CHECK struct fs_error *fs_sqlite_expire(struct fs_sweep *sweep, const struct fs_retention *retention,
						const Fs__Clocks *now, struct fs_expiry *ret);
void fs_sweep_fini(struct fs_sweep *sweep);
/* Gives `sql` the first and the last of the table's next few row IDs, and then `horizon`. */
FS_MUST_CHECK struct fs_error *fs_sweep_page(struct fs_sweep *sweep, const char *page_sql, const char *sql,
					     int64_t horizon, bool *ret_done);
#define FS_PAGE_OF(table) "SELECT rowid FROM " table " WHERE rowid >= ? ORDER BY rowid LIMIT 128"

/* sweep_profiles.c */
fs_chore fs_sweep_series, fs_sweep_throws, fs_sweep_thinned, fs_sweep_footprints;
/* sweep_crashes.c */
fs_chore fs_sweep_deaths, fs_sweep_last_minutes, fs_sweep_history, fs_sweep_outbox;
/* sweep_unused.c: what nothing refers to any more. */
fs_chore fs_sweep_sites, fs_sweep_stacks, fs_sweep_frames, fs_sweep_sources, fs_sweep_workloads,
	fs_sweep_threads, fs_sweep_agents, fs_sweep_hosts;
