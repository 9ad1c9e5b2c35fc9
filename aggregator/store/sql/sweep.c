#include "aggregator/store/sql/sweep.h"

enum {
	STRETCHES_MAX = 4096
};

struct fs_error *fs_sweep_page(struct fs_sweep *sweep, const char *page_sql, const char *sql, int64_t horizon,
			       bool *ret_done)
{
	int64_t first = sweep->cursor, last = INT64_MAX;
	FS_AUTO(rows) struct fs_rows rows = fs_db_query(sweep->db, page_sql, FS_VALUES(FS_INT(first)));
	while (horizon && fs_rows_next(&rows))
		last = fs_rows_integer(&rows, 0);
	FS_TRY(fs_rows_check(&rows));
	*ret_done = last == INT64_MAX;
	sweep->cursor = last + !*ret_done;
	return horizon ? fs_db_run(sweep->db, sql, FS_VALUES(FS_INT(first), FS_INT(last), FS_INT(horizon)))
		       : NULL;
}

static struct fs_error *load_clock(struct fs_db *db, int64_t now, struct fs_age_clock *out)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db, "SELECT ran, wall FROM clock_stretches ORDER BY rowid", NULL);
	while (fs_rows_next(&rows))
		FS_NEED(fs_array_push(
			&out->stretches,
			(struct fs_clock_stretch){ fs_rows_integer(&rows, 0), fs_rows_integer(&rows, 1) }));
	FS_TRY(fs_rows_check(&rows));
	if (!out->stretches.count)
		return fs_db_integer(db, "SELECT coalesce(max(last_seen), ?) FROM hosts",
				     FS_VALUES(FS_INT(now)), &out->wall);
	FS_TRY(fs_sql_get_mark(db, "clock.ran", &out->ran));
	FS_TRY(fs_sql_get_mark(db, "clock.wall", &out->wall));
	FS_TRY(fs_sql_get_mark(db, "clock.boot", &out->boot));
	return fs_sql_get_mark(db, "clock.boot_tag", &out->boot_tag);
}

static struct fs_error *tick(struct fs_db *db, const Fs__Clocks *now, struct fs_age_clock *out)
{
	FS_TRY(load_clock(db, now->wall_ns, out));
	size_t stored = out->stretches.count;
	FS_TRY(fs_age_clock_tick(out, now));
	for (; stored < out->stretches.count; stored++)
		FS_TRY(fs_db_run(db, "INSERT INTO clock_stretches VALUES (?, ?)",
				 FS_VALUES(FS_INT(out->stretches.items[stored].ran),
					   FS_INT(out->stretches.items[stored].wall))));
	FS_TRY(fs_db_run(
		db, "DELETE FROM clock_stretches WHERE rowid <= (SELECT max(rowid) FROM clock_stretches) - ?",
		FS_VALUES(FS_INT(STRETCHES_MAX))));
	return fs_db_run(
		db,
		"INSERT INTO marks VALUES"
		" ('clock.ran', ?), ('clock.wall', ?), ('clock.boot', ?), ('clock.boot_tag', ?)"
		" ON CONFLICT (name) DO UPDATE SET value = excluded.value",
		FS_VALUES(FS_INT(out->ran), FS_INT(out->wall), FS_INT(out->boot), FS_INT(out->boot_tag)));
}

struct fs_error *fs_sweep_begin(struct fs_sweep *sweep, const struct fs_retention *retention,
				const Fs__Clocks *now, struct fs_age_clock *out)
{
	FS_TRY(tick(sweep->db, now, out));
	if (out->wall < sweep->last_wall) /* its horizons may lie in the future now */
		sweep->squeezed = (struct fs_horizons){ 0 };
	sweep->last_wall = out->wall;
	sweep->horizons = fs_retention_horizons(retention, out);
	sweep->footprint_horizon =
		FS_MAX(fs_age_clock_horizon(out, FS_FOOTPRINT_RETENTION), sweep->horizons.of[FS_TIER_DAYS]);
	sweep->keeps_throw_sites = retention->keeps_throw_sites;
	sweep->is_running = true;
	sweep->chore = 0;
	sweep->cursor = INT64_MIN;
	sweep->next_pass = now->boot_ns + FS_PASS_INTERVAL;
	return NULL;
}

struct fs_error *fs_sweep_step(struct fs_sweep *sweep, fs_chore *const *chores, size_t count)
{
	int64_t until = fs_clock_boot() + FS_STEP_TIME;
	do {
		bool done = false;
		FS_TRY(chores[sweep->chore](sweep, &done));
		sweep->chore += done;
		sweep->cursor = done ? INT64_MIN : sweep->cursor;
		sweep->is_running = sweep->chore < count;
	} while (sweep->is_running && fs_clock_boot() < until);
	return NULL;
}
