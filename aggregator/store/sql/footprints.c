/* One row for each program's run in a process, with its whole curve. */
#include "aggregator/store/sql/room.h"

/* The clocks of two batches agree far better than this. */
#define CLOCK_SLACK (2 * FS_SECOND)

/* Columns 0 and 1 of the rows that the functions below take. */
#define COLUMNS "source, message"

static struct fs_error *decode(const struct fs_rows *rows, struct fs_arena *arena, Fs__Footprint **ret,
			       fs_curve *curve)
{
	FS_TRY(fs_rows_message(rows, 1, arena, &fs__footprint__descriptor, ret));
	struct fs_error *error = (*ret)->parts ? fs_curve_decode((*ret)->curve, curve)
					       : fs_error_new(FS_MALFORMED, "a process has no sizes");
	return error ? fs_db_damaged(error) : NULL;
}

static int64_t last_time(const fs_curve *curve)
{
	return curve->count ? curve->items[curve->count - 1].time : 0;
}

#define IDENTITY(host, footprint)                                                                            \
	FS_INT(host), FS_INT((footprint)->pid), FS_INT((footprint)->started_ns), FS_INT((footprint)->image)

/* Batches come in any order: what holds "now" is taken from the one with the later point. */
static struct fs_error *join_stored(const struct fs_arrival *arrival, struct fs_arena *arena,
				    Fs__Footprint *footprint, int64_t *source, fs_curve *curve)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(arrival->db,
					  "SELECT " COLUMNS " FROM footprints"
					  " WHERE host = ? AND pid = ? AND started = ? AND image = ?",
					  FS_VALUES(IDENTITY(arrival->host, footprint)));
	const Fs__Footprint fresh = *footprint;
	Fs__Footprint *stored = NULL;
	if (!fs_rows_next(&rows))
		return fs_rows_check(&rows) ?: fs_curve_decode(fresh.curve, curve);
	FS_TRY(decode(&rows, arena, &stored, curve));
	int64_t stored_until = last_time(curve);
	FS_TRY(fs_curve_decode(fresh.curve, curve));
	if (last_time(curve) < stored_until) {
		*footprint = *stored;
		*source = fs_rows_integer(&rows, 0);
	}
	footprint->began_ns = FS_MIN(stored->began_ns, fresh.began_ns);
	footprint->end = FS_MAX(stored->end, fresh.end);
	return NULL;
}

static struct fs_error *put_footprint(const struct fs_arrival *arrival, Fs__Footprint footprint)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_curve curve = { 0 };
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	int64_t source = 0;
	FS_TRY(fs_sql_place_source(arrival, footprint.workload, &source));
	FS_TRY(join_stored(arrival, &arena, &footprint, &source, &curve));
	fs_curve_thin(&curve, FS_CURVE_DENSITY);
	FS_TRY(fs_curve_encode(&arena, &curve, &footprint.curve));
	footprint.workload = NULL;
	FS_TRY(fs_message_pack(&footprint.base, &packed));
	const struct fs_value *row = FS_VALUES(IDENTITY(arrival->host, &footprint), FS_INT(source),
					       FS_INT(curve.count ? curve.items[0].time : 0),
					       FS_INT(last_time(&curve)), FS_BLOB(packed.data, packed.size));
	FS_TRY(fs_db_run(arrival->db,
			 "UPDATE sources SET first_memory = iif(last_memory != 0, min(first_memory, ?6), ?6),"
			 " last_memory = max(last_memory, ?7) WHERE id = ?5",
			 row));
	return fs_db_run(
		arrival->db,
		"INSERT INTO footprints (host, pid, started, image, source, first_time, last_time, message)"
		" VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (host, pid, started, image) DO UPDATE"
		" SET source = ?5, first_time = ?6, last_time = ?7, message = ?8",
		row);
}

struct fs_error *fs_sql_put_footprints(const struct fs_arrival *arrival)
{
	const struct fs_delivery *delivery = arrival->delivery;
	for (size_t i = 0; i < delivery->batch->n_footprints; i++)
		FS_TRY(put_footprint(arrival, delivery->footprints[i]));
	return NULL;
}

struct fs_error *fs_sql_visit_footprints(struct fs_db *db, const struct fs_filter *filter,
					 struct fs_arena *arena, fs_footprint_visitor *visit, void *context)
{
	FS_AUTO(source_matcher)
	struct fs_source_matcher matcher = { .db = db, .terms = filter->terms, .arena = arena };
	FS_AUTO(array) fs_curve curve = { 0 };
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_scan(db,
			   "SELECT " COLUMNS " FROM footprints WHERE last_time >= ? AND first_time < ?"
			   " ORDER BY last_time, id",
			   FS_VALUES(FS_INT(filter->since), FS_INT(filter->until)));
	while (fs_rows_next(&rows)) {
		FS_AUTO(arena) struct fs_arena scratch = { 0 };
		const struct fs_matched_source *source = NULL;
		Fs__Footprint *footprint = NULL;
		FS_TRY(fs_sql_match_source(&matcher, fs_rows_integer(&rows, 0), &source));
		if (!source)
			continue;
		curve.count = 0;
		FS_TRY(decode(&rows, &scratch, &footprint, &curve));
		FS_TRY(visit(context, &(struct fs_stored_footprint){ source->host, source->workload,
								     footprint, &curve }));
	}
	return fs_rows_check(&rows);
}

/* A process of another boot may have had the same PID and start, but not in the same stretch of time. */
struct fs_error *fs_sql_get_footprint(struct fs_db *db, const Fs__Occurrence *death, struct fs_arena *arena,
				      Fs__Footprint **ret, fs_curve *out)
{
	const Fs__Crash *crash = death->crash;
	*ret = NULL;
	if (crash->uptime_ns <= 0 || crash->uptime_ns > crash->boot_ns)
		return NULL;
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db,
			    "SELECT " COLUMNS " FROM footprints"
			    " WHERE host = (SELECT id FROM hosts WHERE name = ? AND machine_id = ?)"
			    " AND pid = ? AND started = ? AND last_time + ?7 >= ?5 AND first_time - ?7 <= ?6"
			    " ORDER BY first_time DESC LIMIT 1",
			    FS_VALUES(FS_TEXT(death->host->name), FS_TEXT(death->host->machine_id),
				      FS_INT(crash->pid), FS_INT(crash->boot_ns - crash->uptime_ns),
				      FS_INT(death->time_ns - crash->uptime_ns), FS_INT(death->time_ns),
				      FS_INT(CLOCK_SLACK)));
	return fs_rows_next(&rows) ? decode(&rows, arena, ret, out) : fs_rows_check(&rows);
}
