/* Retention's pass over the store, one chore after another. Each section names the file that owns it. */
#pragma once

#include "aggregator/store/sql/tables.h"

#define FS_PASS_INTERVAL (5 * FS_MINUTE)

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
/* Advances the stored clock, and sets the horizons of a new pass from it. */
FS_MUST_CHECK struct fs_error *fs_sweep_begin(struct fs_sweep *sweep, const struct fs_retention *retention,
					      const Fs__Clocks *now, struct fs_age_clock *out);
/* Goes on with the chores for one step. */
FS_MUST_CHECK struct fs_error *fs_sweep_step(struct fs_sweep *sweep, fs_chore *const *chores, size_t count);
/* Gives `sql` the first and the last of the table's next few row IDs, and then `horizon`. */
FS_MUST_CHECK struct fs_error *fs_sweep_page(struct fs_sweep *sweep, const char *page_sql, const char *sql,
					     int64_t horizon, bool *ret_done);
#define FS_PAGE_BY(table, key) "SELECT " key " FROM " table " WHERE " key " >= ? ORDER BY " key " LIMIT 128"
#define FS_PAGE_OF(table) FS_PAGE_BY(table, "rowid")

/* sweep_crashes.c */
fs_chore fs_sweep_deaths, fs_sweep_last_minutes, fs_sweep_history, fs_sweep_outbox;
/* sweep_hosts.c */
fs_chore fs_sweep_footprints, fs_sweep_workloads, fs_sweep_threads, fs_sweep_agents, fs_sweep_hosts;
