#include "aggregator/store/sqlite/sweep.h"

#define RETRY_INTERVAL FS_MINUTE

enum {
	SLACK_PARTS = 64, /* one part of the file may be free, for the next rows to use */
};

struct pages {
	int64_t all, free, size;
};

static struct fs_error *count_pages(struct fs_db *db, struct pages *ret)
{
	FS_TRY(fs_db_integer(db, "PRAGMA page_count", NULL, &ret->all));
	FS_TRY(fs_db_integer(db, "PRAGMA freelist_count", NULL, &ret->free));
	return fs_db_integer(db, "PRAGMA page_size", NULL, &ret->size);
}

static struct fs_error *give_back_space(struct fs_sweep *sweep, bool *ret_done)
{
	struct pages before, after;
	FS_TRY(count_pages(sweep->db, &before));
	*ret_done = sweep->cursor < 0 && !sweep->is_over_size && before.free <= before.all / SLACK_PARTS;
	if (*ret_done)
		return NULL;
	sweep->cursor = 0;
	FS_TRY(fs_db_script(sweep->db, "PRAGMA incremental_vacuum(64)"));
	FS_TRY(count_pages(sweep->db, &after));
	*ret_done = !after.free || after.free >= before.free;
	return NULL;
}

/* Goes on from where the last squeeze left off. */
static struct fs_error *squeeze(struct fs_sweep *sweep, const struct fs_age_clock *clock, bool *ret_moved)
{
	int64_t oldest = 0;
	FS_TRY(fs_db_integer(
		sweep->db,
		"SELECT min(time) FROM (SELECT min(first_time) AS time FROM series"
		" UNION ALL SELECT min(first_seen) FROM signatures UNION ALL SELECT min(time) FROM throws"
		" UNION ALL SELECT min(last_time) FROM footprints)",
		NULL, &oldest));
	fs_horizons_join(&sweep->horizons, &sweep->squeezed);
	*ret_moved = oldest && fs_horizons_squeeze(&sweep->horizons, clock, oldest);
	sweep->squeezed = sweep->horizons;
	return NULL;
}

static struct fs_error *begin_pass(struct fs_sweep *sweep, const struct fs_retention *retention,
				   const Fs__Clocks *now, struct fs_expiry *expiry)
{
	FS_AUTO(age_clock) struct fs_age_clock clock = { 0 };
	FS_TRY(fs_sweep_begin(sweep, retention, now, &clock));
	bool moved = false;
	if (sweep->is_over_size)
		FS_TRY(squeeze(sweep, &clock, &moved));
	sweep->footprint_horizon = FS_MAX(sweep->footprint_horizon, sweep->horizons.of[FS_TIER_DAYS]);
	sweep->is_stuck = expiry->is_stuck = sweep->is_over_size && !moved;
	return NULL;
}

static struct fs_error *do_chores(struct fs_sweep *sweep)
{
	/* What is referred to comes after what refers to it. */
	static fs_chore *const chores[] = {
		fs_sweep_series,    fs_sweep_throws,	   fs_sweep_thinned, fs_sweep_footprints,
		fs_sweep_deaths,    fs_sweep_last_minutes, fs_sweep_history, fs_sweep_outbox,
		fs_sweep_sites,	    fs_sweep_stacks,	   fs_sweep_frames,  fs_sweep_sources,
		fs_sweep_workloads, fs_sweep_threads,	   fs_sweep_agents,  fs_sweep_hosts,
		give_back_space,
	};
	/* No row may go before its roll-up has it. Late data can make one due at any time. */
	bool is_behind = false;
	FS_TRY(fs_sqlite_build_rollups(sweep->db, sweep->horizons.of[FS_TIER_BATCHES], &is_behind));
	return is_behind ? NULL : fs_sweep_step(sweep, chores, FS_COUNT(chores));
}

static struct fs_error *work(struct fs_sweep *sweep, const struct fs_retention *retention,
			     const Fs__Clocks *now, struct fs_expiry *expiry)
{
	FS_TRY(fs_db_run(sweep->db, "BEGIN IMMEDIATE", NULL));
	if (!sweep->is_running)
		FS_TRY(begin_pass(sweep, retention, now, expiry));
	return do_chores(sweep);
}

static struct fs_error *measure(struct fs_sweep *sweep, const struct fs_retention *retention,
				uint64_t *ret_size)
{
	struct pages pages;
	FS_TRY(count_pages(sweep->db, &pages));
	*ret_size = (uint64_t)((pages.all - pages.free) * pages.size);
	sweep->is_over_size = retention->size_max && *ret_size > retention->size_max;
	return NULL;
}

struct fs_error *fs_sqlite_expire(struct fs_sweep *sweep, const struct fs_retention *retention,
				  const Fs__Clocks *now, struct fs_expiry *ret)
{
	*ret = (struct fs_expiry){ 0 };
	if (!sweep->is_running)
		FS_TRY(measure(sweep, retention, &ret->size));
	if (sweep->is_running || now->boot_ns >= sweep->next_pass ||
	    (sweep->is_over_size && !sweep->is_stuck)) {
		struct fs_error *error = fs_db_finish(sweep->db, work(sweep, retention, now, ret));
		if (error) { /* the cursors are ahead of what was committed */
			free(sweep->used.bits);
			*sweep = (struct fs_sweep){ .db = sweep->db,
						    .is_stuck = true,
						    .next_pass = now->boot_ns + RETRY_INTERVAL };
			return error;
		}
		ret->more = sweep->log_is_long = true;
	} else if (sweep->log_is_long && !fs_checkpoints_are_busy(FS_SQLITE(sweep->db)->checkpoints)) {
		sweep->log_is_long = !fs_db_empty_log(sweep->db);
	}
	ret->audit_horizon = sweep->horizons.of[FS_TIER_AUDIT];
	return NULL;
}

struct fs_error *fs_sweep_connect(struct fs_sweep *sweep, const char *path)
{
	FS_AUTO(db) struct fs_db *db = NULL;
	FS_TRY(fs_db_open(path, &db));
	FS_TRY(fs_db_script(db, "PRAGMA foreign_keys = OFF"));
	sweep->db = fs_take(db);
	return NULL;
}

void fs_sweep_fini(struct fs_sweep *sweep)
{
	free(sweep->used.bits);
	fs_db_close(sweep->db);
}
