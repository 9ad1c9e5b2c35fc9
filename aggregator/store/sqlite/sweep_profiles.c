/* Samples, depths and throws lose their resolution, and in the end go. */
#include "aggregator/store/sqlite/sweep.h"

static struct fs_error *note_thinned(struct fs_db *db, int64_t span, int64_t start)
{
	return fs_db_run(db, "INSERT OR IGNORE INTO thinned VALUES (?, ?)",
			 FS_VALUES(FS_INT(span), FS_INT(start)));
}

static struct fs_error *note_removed(const struct fs_sweep *sweep)
{
	return fs_sql_raise_mark(sweep->db, FS_MARK_PROFILES, sweep->horizons.of[FS_TIER_DAYS]);
}

/* The deepest of all that ends within the span now count as of its end. */
static struct fs_error *thin_depths(struct fs_db *db, int64_t source, int64_t start, int64_t end)
{
	const struct fs_value *values = FS_VALUES(FS_INT(source), FS_INT(end), FS_INT(start));
	FS_TRY(fs_db_run(
		db,
		"INSERT INTO depths SELECT source, ?2, stack, used, size, first_time, last_time"
		" FROM depths WHERE source = ?1 AND end > ?3 AND end < ?2 ON CONFLICT DO UPDATE SET"
		" first_time = min(first_time, excluded.first_time),"
		" last_time = max(last_time, excluded.last_time),"
		" used = iif(1.0 * excluded.used / excluded.size > 1.0 * used / size, excluded.used, used),"
		" size = iif(1.0 * excluded.used / excluded.size > 1.0 * used / size, excluded.size, size)",
		values));
	FS_TRY(fs_db_run(db, "DELETE FROM depths WHERE source = ?1 AND end > ?3 AND end < ?2", values));
	return fs_sqlite_trim_depths(db, source, end);
}

struct series {
	int64_t id, source, last_time;
};

/* Removes the tier's rows within the span of the next tier that holds `time`. */
static struct fs_error *thin(struct fs_db *db, struct series series, enum fs_tier tier, int64_t time)
{
	int64_t span = fs_rollup_spans[tier], start = time - time % span;
	const struct fs_value *values = FS_VALUES(FS_INT(series.id), FS_INT(start), FS_INT(start + span),
						  FS_INT(tier ? fs_rollup_spans[tier - 1] : 0));
	FS_TRY(note_thinned(db, span, start));
	if (tier == FS_TIER_BATCHES)
		return fs_db_run(db, "DELETE FROM samples WHERE series = ? AND time >= ? AND time < ?",
				 values);
	FS_TRY(fs_db_run(db, "DELETE FROM rollups WHERE series = ? AND start >= ? AND start < ? AND span = ?",
			 values));
	return thin_depths(db, series.source, start, start + span);
}

static struct fs_error *count_up(struct fs_db *db, const char *mark)
{
	int64_t count = 0;
	return fs_sql_get_mark(db, mark, &count) ?: fs_sql_set_mark(db, mark, count + 1);
}

static struct fs_error *remove_series(struct fs_db *db, int64_t id)
{
	int64_t highest = 0;
	FS_TRY(fs_db_integer(db, "SELECT max(id) FROM series", NULL, &highest));
	FS_TRY(fs_db_run(db, "DELETE FROM series WHERE id = ?", FS_VALUES(FS_INT(id))));
	return id == highest ? count_up(db, FS_MARK_FREED_IDS) : NULL;
}

static struct fs_error *remove_day(const struct fs_sweep *sweep, struct series series, int64_t start)
{
	FS_TRY(fs_db_run(sweep->db, "DELETE FROM rollups WHERE series = ? AND span = ? AND start = ?",
			 FS_VALUES(FS_INT(series.id), FS_INT(FS_DAY), FS_INT(start))));
	FS_TRY(fs_db_run(sweep->db, "DELETE FROM depths WHERE source = ? AND end <= ?",
			 FS_VALUES(FS_INT(series.source), FS_INT(start + FS_DAY))));
	return note_removed(sweep) ?: count_up(sweep->db, FS_MARK_REMOVALS) ?: fs_sql_raise_mark(sweep->db, FS_MARK_UNUSED, 1);
}

/* The finest tier comes first, so that a row goes only when none that it sums up is left. */
static struct fs_error *sweep_one(struct fs_sweep *sweep, struct series series)
{
	for (enum fs_tier tier = FS_TIER_BATCHES; tier <= FS_TIER_DAYS; tier++) {
		const char *sql =
			tier == FS_TIER_BATCHES
				? "SELECT time + 1 FROM samples WHERE series = ? AND time < ?"
				  " ORDER BY time LIMIT 1"
				: "SELECT start + 1 FROM rollups WHERE series = ? AND start < ? AND span = ?"
				  " ORDER BY start LIMIT 1";
		int64_t found = 0; /* one more than the time, which may be 0 */
		FS_TRY(fs_db_integer(sweep->db, sql,
				     FS_VALUES(FS_INT(series.id), FS_INT(sweep->horizons.of[tier]),
					       FS_INT(tier ? fs_rollup_spans[tier - 1] : 0)),
				     &found));
		if (found)
			return tier == FS_TIER_DAYS ? remove_day(sweep, series, found - 1)
						    : thin(sweep->db, series, tier, found - 1);
	}
	sweep->cursor = series.id;
	return series.last_time < sweep->horizons.of[FS_TIER_DAYS] ? remove_series(sweep->db, series.id)
								   : NULL;
}

struct fs_error *fs_sweep_series(struct fs_sweep *sweep, bool *ret_done)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		sweep->db, "SELECT id, source, last_time FROM series WHERE id > ? ORDER BY id LIMIT 1",
		FS_VALUES(FS_INT(sweep->cursor)));
	*ret_done = !sweep->horizons.of[FS_TIER_BATCHES] || !fs_rows_next(&rows);
	if (*ret_done)
		return fs_rows_check(&rows);
	return sweep_one(sweep, (struct series){ fs_rows_integer(&rows, 0), fs_rows_integer(&rows, 1),
						 fs_rows_integer(&rows, 2) });
}

#define SOME_THROWS "FROM throws WHERE time = ?1 ORDER BY source, site LIMIT 256"
#define SOME_GAPS "FROM throw_gaps WHERE time = ?1 ORDER BY source LIMIT 256"

static struct fs_error *drop_throws(struct fs_db *db, int64_t time)
{
	const struct fs_value *values = FS_VALUES(FS_INT(time));
	FS_TRY(fs_db_run(
		db,
		"DELETE FROM throws WHERE (time, source, site) IN (SELECT time, source, site " SOME_THROWS
		")",
		values));
	return fs_db_run(db,
			 "DELETE FROM throw_gaps WHERE (time, source) IN (SELECT time, source " SOME_GAPS ")",
			 values);
}

/* Throws have no roll-ups of their own: they are moved to the start of their span, and so add up. */
static struct fs_error *move_throws(struct fs_db *db, int64_t time, int64_t span)
{
	const struct fs_value *values = FS_VALUES(FS_INT(time), FS_INT(time - time % span));
	FS_TRY(note_thinned(db, span, time - time % span));
	FS_TRY(fs_db_run(db,
			 "INSERT INTO throws SELECT ?2, source, site, count " SOME_THROWS
			 " ON CONFLICT DO UPDATE SET count = count + excluded.count",
			 values));
	FS_TRY(fs_db_run(db,
			 "INSERT INTO throw_gaps SELECT ?2, source, uncounted, late_processes " SOME_GAPS
			 " ON CONFLICT DO UPDATE SET uncounted = uncounted + excluded.uncounted,"
			 " late_processes = late_processes + excluded.late_processes",
			 values));
	return drop_throws(db, time);
}

struct fs_error *fs_sweep_throws(struct fs_sweep *sweep, bool *ret_done)
{
	const int64_t *horizons = sweep->horizons.of;
	int64_t time = 0;
	FS_TRY(fs_db_integer(sweep->db,
			     "SELECT min(coalesce((SELECT min(time) FROM throws WHERE time > ?1), ?2),"
			     " coalesce((SELECT min(time) FROM throw_gaps WHERE time > ?1), ?2))",
			     FS_VALUES(FS_INT(sweep->cursor), FS_INT(FS_NEVER)), &time));
	*ret_done = time >= horizons[FS_TIER_BATCHES];
	if (*ret_done)
		return NULL;
	if (time < horizons[FS_TIER_DAYS])
		return note_removed(sweep) ?: drop_throws(sweep->db, time);
	enum fs_tier tier = FS_TIER_HOURS;
	while (tier > FS_TIER_BATCHES && time >= horizons[tier])
		tier--;
	if (time % fs_rollup_spans[tier])
		return move_throws(sweep->db, time, fs_rollup_spans[tier]);
	sweep->cursor = time;
	return NULL;
}

/* A thinned span need not be listed once it is empty, or a longer one holds it. */
struct fs_error *fs_sweep_thinned(struct fs_sweep *sweep, bool *ret_done)
{
	*ret_done = true;
	for (size_t i = 0; i < FS_SPAN_COUNT && *ret_done; i++) {
		FS_TRY(fs_db_run(
			sweep->db,
			"DELETE FROM thinned WHERE span = ?1 AND start IN (SELECT start FROM thinned AS own"
			" WHERE span = ?1 AND start < ?2 AND (start < ?3 OR EXISTS (SELECT 1 FROM thinned"
			"  WHERE span IN (?4, ?5) AND span > ?1 AND start = own.start - own.start % span))"
			" LIMIT 256)",
			FS_VALUES(FS_INT(fs_rollup_spans[i]), FS_INT(sweep->horizons.of[i + 1]),
				  FS_INT(sweep->horizons.of[FS_TIER_DAYS]), FS_INT(FS_HOUR),
				  FS_INT(FS_DAY))));
		*ret_done = !sqlite3_changes(sweep->db->handle);
	}
	return NULL;
}
