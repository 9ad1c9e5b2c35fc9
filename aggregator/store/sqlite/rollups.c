#include "aggregator/store/sqlite/tables.h"

const int64_t fs_rollup_spans[FS_SPAN_COUNT] = { 5 * FS_MINUTE, FS_HOUR, FS_DAY };

/* Time for the batches that are on their way. */
#define GRACE FS_MINUTE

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
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(counts) struct fs_counts sum = { 0 };
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	ProtobufCBinaryData stored = fs_rows_blob(&rows, 0);
	struct fs_error *error = fs_counts_unpack(&sum, &arena, stored.data, stored.len)
					 ?: fs_counts_unpack(&sum, &arena, more->data, more->size);
	if (error)
		return fs_db_damaged(error);
	fs_counts_pack(&sum, &packed);
	FS_TRY(fs_buffer_check(&packed));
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
	struct fs_arena *arena;
	struct fs_counts *out;
};

static struct fs_error *add_row(const struct reading *reading, const struct fs_rows *rows)
{
	ProtobufCBinaryData packed = fs_rows_blob(rows, 0);
	struct fs_error *error = fs_counts_unpack(reading->out, reading->arena, packed.data, packed.len);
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

struct fs_error *fs_sqlite_read_counts(struct fs_db *db, int64_t series, int64_t since, int64_t until,
				       struct fs_arena *arena, struct fs_counts *out)
{
	struct reading reading = { db, series, arena, out };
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

/* The earliest end comes first, and at one end the shortest span, so that each builds on the ones before. */
static struct fs_error *build_next(struct fs_db *db, int64_t until, bool *ret_built)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db, "SELECT end, span, series FROM rollups_due WHERE end <= ? ORDER BY end, span LIMIT 1",
		FS_VALUES(FS_INT(until)));
	*ret_built = fs_rows_next(&rows);
	if (!*ret_built)
		return fs_rows_check(&rows);
	int64_t end = fs_rows_integer(&rows, 0), span = fs_rows_integer(&rows, 1),
		series = fs_rows_integer(&rows, 2);

	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(counts) struct fs_counts counts = { 0 };
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_TRY(fs_sqlite_read_counts(db, series, end - span, end, &arena, &counts));
	fs_counts_pack(&counts, &packed);
	FS_TRY(fs_buffer_check(&packed));
	const struct fs_value *row =
		FS_VALUES(FS_INT(end), FS_INT(span), FS_INT(series), FS_BLOB(packed.data, packed.size));
	FS_TRY(fs_db_run(db, "INSERT INTO rollups (series, span, start, counts) VALUES (?3, ?2, ?1 - ?2, ?4)",
			 row));
	return fs_db_run(db, "DELETE FROM rollups_due WHERE end = ? AND span = ? AND series = ?", row);
}

struct fs_error *fs_sqlite_build_rollups(struct fs_db *db, int64_t until, bool *ret_more)
{
	int64_t deadline = fs_clock_boot() + FS_STEP_TIME;
	do
		FS_TRY(build_next(db, until, ret_more));
	while (*ret_more && fs_clock_boot() < deadline);
	return NULL;
}

struct fs_error *fs_sqlite_maintain(struct fs_db *db, int64_t now, bool *ret_more)
{
	return fs_sqlite_build_rollups(db, now - GRACE, ret_more);
}
