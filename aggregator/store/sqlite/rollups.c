#include "aggregator/store/sqlite/tables.h"

const int64_t fs_rollup_spans[FS_SPAN_COUNT] = { 5 * FS_MINUTE, FS_HOUR, FS_DAY };

/* Time for the batches that are on their way. */
#define GRACE FS_MINUTE

/* `out` may hold either of the two. */
static struct fs_error *add_packed(ProtobufCBinaryData one, ProtobufCBinaryData other, struct fs_buffer *out)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(counts) struct fs_counts sum = { 0 };
	struct fs_error *error = fs_counts_unpack(&sum, &arena, one.data, one.len)
					 ?: fs_counts_unpack(&sum, &arena, other.data, other.len);
	if (error)
		return fs_db_damaged(error);
	fs_buffer_truncate(out, 0);
	fs_counts_pack(&sum, out);
	return fs_buffer_check(out);
}

/* `key` is the start, the span and the series. */
static struct fs_error *add_to_rollup(struct fs_db *db, const struct fs_value *key,
				      const struct fs_buffer *more, bool *ret_exists)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db, "SELECT counts, rowid FROM rollups WHERE start = ? AND span = ? AND series = ?", key);
	*ret_exists = fs_rows_next(&rows);
	if (!*ret_exists)
		return fs_rows_check(&rows);
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_TRY(add_packed(fs_rows_blob(&rows, 0), fs_bytes(more->data, more->size), &packed));
	return fs_db_run(db, "UPDATE rollups SET counts = ? WHERE rowid = ?",
			 FS_VALUES(FS_BLOB(packed.data, packed.size), FS_INT(fs_rows_integer(&rows, 1))));
}

/*
 * The data may be late for a roll-up that exists. To compute that anew, once, is cheaper than to add each
 * batch of a backlog to it, but takes its finer rows.
 */
struct fs_error *fs_sqlite_put_counts(struct fs_db *db, int64_t series, int64_t time,
				      struct fs_counts *counts)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	int64_t resolution = 0;
	fs_counts_pack(counts, &packed);
	FS_TRY(fs_buffer_check(&packed));
	FS_TRY(fs_sqlite_resolution_at(db, time, &resolution));
	FS_TRY(fs_db_run(db, "INSERT INTO samples VALUES (?, ?, ?)",
			 FS_VALUES(FS_INT(series), FS_INT(time), FS_BLOB(packed.data, packed.size))));
	for (size_t i = 0; i < FS_SPAN_COUNT; i++) {
		int64_t span = fs_rollup_spans[i];
		const struct fs_value *key =
			FS_VALUES(FS_INT(time - time % span), FS_INT(span), FS_INT(series));
		bool added = false;
		if (span <= resolution)
			FS_TRY(add_to_rollup(db, key, &packed, &added));
		if (added)
			continue;
		FS_TRY(fs_db_run(db, "INSERT OR IGNORE INTO rollups_due VALUES (?1 + ?2, ?2, ?3)", key));
		if (sqlite3_changes(db->handle))
			FS_TRY(fs_db_run(
				db, "DELETE FROM rollups WHERE start = ? AND span = ? AND series = ?", key));
	}
	return NULL;
}

struct reading {
	struct fs_db *db;
	int64_t series;
	fs_counts_visitor *visit;
	void *context;
};

static struct fs_error *add_row(const struct reading *reading, const struct fs_rows *rows)
{
	ProtobufCBinaryData packed = fs_rows_blob(rows, 0);
	struct fs_error *error = reading->visit(reading->context, packed.data, packed.len);
	return error ? fs_db_damaged(error) : NULL;
}

static struct fs_error *read_batches(const struct reading *reading, int64_t since, int64_t until)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		reading->db, "SELECT counts FROM samples WHERE series = ? AND time >= ? AND time < ?",
		FS_VALUES(FS_INT(reading->series), FS_INT(since), FS_INT(until)));
	while (fs_rows_next(&rows))
		FS_TRY(add_row(reading, &rows));
	return fs_rows_check(&rows);
}

struct stretch {
	int64_t since, until;
};

typedef FS_ARRAY(struct stretch) stretches;

/* Reads the roll-ups of one span that lie wholly inside `wanted`, and adds what they leave to `gaps`. */
static struct fs_error *read_rollups(const struct reading *reading, int64_t span, struct stretch wanted,
				     stretches *gaps)
{
	if (wanted.until - wanted.since < span) {
		FS_NEED(fs_array_push(gaps, wanted));
		return NULL;
	}
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(reading->db,
					  "SELECT counts, start FROM rollups WHERE series = ? AND span = ? "
					  "AND start BETWEEN ? AND ? ORDER BY start",
					  FS_VALUES(FS_INT(reading->series), FS_INT(span),
						    FS_INT(wanted.since), FS_INT(wanted.until - span)));
	while (wanted.until - wanted.since >= span && fs_rows_next(&rows)) {
		int64_t start = fs_rows_integer(&rows, 1);
		FS_TRY(add_row(reading, &rows));
		FS_NEED(start == wanted.since ||
			fs_array_push(gaps, (struct stretch){ wanted.since, start }));
		wanted.since = start + span;
	}
	FS_NEED(wanted.since >= wanted.until || fs_array_push(gaps, wanted));
	return fs_rows_check(&rows);
}

struct fs_error *fs_sqlite_visit_counts(struct fs_db *db, int64_t series, int64_t since, int64_t until,
					fs_counts_visitor *visit, void *context)
{
	struct reading reading = { db, series, visit, context };
	FS_AUTO(array) stretches gaps = { 0 };
	FS_NEED(fs_array_push(&gaps, (struct stretch){ since, until }));
	size_t next = 0;
	for (size_t level = FS_SPAN_COUNT; level--;)
		for (size_t end = gaps.count; next < end; next++)
			FS_TRY(read_rollups(&reading, fs_rollup_spans[level], gaps.items[next], &gaps));
	for (; next < gaps.count; next++)
		FS_TRY(read_batches(&reading, gaps.items[next].since, gaps.items[next].until));
	return NULL;
}

struct unpacking {
	struct fs_arena *arena;
	struct fs_counts *out;
};

static struct fs_error *unpack(void *context, const void *data, size_t size)
{
	const struct unpacking *unpacking = context;
	return fs_counts_unpack(unpacking->out, unpacking->arena, data, size);
}

struct fs_error *fs_sqlite_read_counts(struct fs_db *db, int64_t series, int64_t since, int64_t until,
				       struct fs_arena *arena, struct fs_counts *out)
{
	return fs_sqlite_visit_counts(db, series, since, until, unpack, &(struct unpacking){ arena, out });
}

void fs_cleanup_rollups(struct fs_rollups *rollups)
{
	FS_MAP_EACH(struct fs_rollup, rollup, &rollups->by_series)
		fs_buffer_fini(&rollup->packed);
	fs_map_fini(&rollups->by_series);
}

static struct fs_error *sum_rollup(struct fs_db *db, int64_t series, struct fs_rollups *out)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(counts) struct fs_counts counts = { 0 };
	struct fs_rollup *rollup = fs_map_put(&out->by_series, &series, sizeof series, sizeof *rollup, NULL);
	FS_NEED(rollup);
	rollup->series = series;
	FS_TRY(fs_sqlite_read_counts(db, series, out->end - out->span, out->end, &arena, &counts));
	fs_counts_pack(&counts, &rollup->packed);
	return fs_buffer_check(&rollup->packed);
}

/* The earliest end comes first, and at one end the shortest span, so that each builds on the ones before. */
static struct fs_error *sum_due(struct fs_db *db, int64_t until, struct fs_rollups *out)
{
	int64_t deadline = fs_clock_boot() + FS_STEP_TIME;
	FS_TRY(fs_db_integer(db, "SELECT max(rowid) FROM samples", NULL, &out->last_sample));
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db, "SELECT end, span, series FROM rollups_due WHERE end <= ? ORDER BY end, span",
			    FS_VALUES(FS_INT(until)));
	while (fs_rows_next(&rows)) {
		int64_t end = fs_rows_integer(&rows, 0), span = fs_rows_integer(&rows, 1);
		out->more =
			out->span && (end != out->end || span != out->span || fs_clock_boot() >= deadline);
		if (out->more)
			break;
		out->end = end;
		out->span = span;
		FS_TRY(sum_rollup(db, fs_rows_integer(&rows, 2), out));
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sqlite_sum_rollups(struct fs_db *db, int64_t now, struct fs_rollups *out)
{
	return sum_due(db, now - GRACE, out);
}

/* Adds the late data among the few rows that have come since the sums were made. */
static struct fs_error *catch_up(struct fs_db *db, struct fs_rollups *rollups)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db,
		"SELECT series, counts FROM samples NOT INDEXED WHERE rowid > ? AND time >= ? AND time < ?",
		FS_VALUES(FS_INT(rollups->last_sample), FS_INT(rollups->end - rollups->span),
			  FS_INT(rollups->end)));
	while (fs_rows_next(&rows)) {
		int64_t series = fs_rows_integer(&rows, 0);
		struct fs_rollup *rollup = fs_map_get(&rollups->by_series, &series, sizeof series);
		if (rollup)
			FS_TRY(add_packed(fs_bytes(rollup->packed.data, rollup->packed.size),
					  fs_rows_blob(&rows, 1), &rollup->packed));
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sqlite_put_rollups(struct fs_db *db, struct fs_rollups *rollups)
{
	FS_TRY(catch_up(db, rollups));
	FS_MAP_EACH(const struct fs_rollup, rollup, &rollups->by_series) {
		const struct fs_value *row =
			FS_VALUES(FS_INT(rollups->end), FS_INT(rollups->span), FS_INT(rollup->series),
				  FS_BLOB(rollup->packed.data, rollup->packed.size));
		FS_TRY(fs_db_run(
			db, "INSERT INTO rollups (series, span, start, counts) VALUES (?3, ?2, ?1 - ?2, ?4)",
			row));
		FS_TRY(fs_db_run(db, "DELETE FROM rollups_due WHERE end = ? AND span = ? AND series = ?",
				 row));
	}
	return NULL;
}

struct fs_error *fs_sqlite_build_rollups(struct fs_db *db, int64_t until, bool *ret_more)
{
	FS_AUTO(rollups) struct fs_rollups rollups = { 0 };
	FS_TRY(sum_due(db, until, &rollups) ?: fs_sqlite_put_rollups(db, &rollups));
	*ret_more = rollups.more;
	return NULL;
}
