/*
 * Stacks and frames are referred to from inside packed rows, so the unused ones are found by marking.
 * Whatever arrives meanwhile adds a row behind those that were read, and marking catches up before each
 * removal.
 */
#include "aggregator/store/sqlite/sweep.h"

enum {
	IDS_AT_ONCE = 128
};

/* The highest ID is outside the set and always stays, so that no ID is ever given out twice. */
static struct fs_error *start_marking(struct fs_sweep *sweep, const char *highest_sql)
{
	int64_t is_due = 0;
	FS_TRY(fs_sql_get_mark(sweep->db, FS_MARK_UNUSED, &is_due));
	sweep->used.limit = sweep->cursor = 0;
	sweep->last_rollup = sweep->last_sample = sweep->last_site = sweep->last_stack = 0;
	if (is_due)
		FS_TRY(fs_db_integer(sweep->db, highest_sql, NULL, &sweep->used.limit));
	free(sweep->used.bits);
	FS_NEED(sweep->used.bits = calloc((size_t)FS_MAX(sweep->used.limit, 0) / 8 + 1, 1));
	return NULL;
}

static void mark(struct fs_id_set *set, uint64_t id)
{
	if (id < (uint64_t)set->limit)
		set->bits[id / 8] |= (uint8_t)(1U << id % 8);
}

typedef struct fs_error *marker(struct fs_id_set *set, const struct fs_rows *rows);

static struct fs_error *mark_counts(struct fs_id_set *set, const struct fs_rows *rows)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(counts) struct fs_counts counts = { 0 };
	ProtobufCBinaryData packed = fs_rows_blob(rows, 1);
	struct fs_error *error = fs_counts_unpack(&counts, &arena, packed.data, packed.len);
	FS_ARRAY_EACH(row, &counts.rows)
		mark(set, row->stack);
	return error ? fs_db_damaged(error) : NULL;
}

static struct fs_error *mark_site(struct fs_id_set *set, const struct fs_rows *rows)
{
	mark(set, (uint64_t)fs_rows_integer(rows, 1));
	return NULL;
}

static struct fs_error *mark_frames(struct fs_id_set *set, const struct fs_rows *rows)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__Stack *stack = NULL;
	FS_TRY(fs_rows_message(rows, 1, &arena, &fs__stack__descriptor, &stack));
	for (size_t i = 0; i < stack->n_frames; i++)
		mark(set, stack->frames[i]);
	return NULL;
}

#define NEXT_OF(table, column)                                                                               \
	"SELECT rowid, " column " FROM " table " WHERE rowid > ? ORDER BY rowid LIMIT 1"

/* Reads the row after *last, unless *busy is set, and sets it if there was one. */
static struct fs_error *mark_next(struct fs_sweep *sweep, const char *sql, marker *mark_row, int64_t *last,
				  bool *busy)
{
	FS_AUTO(rows) struct fs_rows rows = fs_db_query(sweep->db, sql, FS_VALUES(FS_INT(*last)));
	if (*busy || !fs_rows_next(&rows))
		return fs_rows_check(&rows);
	*busy = true;
	*last = fs_rows_integer(&rows, 0);
	return mark_row(&sweep->used, &rows);
}

static struct fs_error *remove_unmarked(struct fs_sweep *sweep, const char *next_sql, const char *remove_sql)
{
	for (int i = 0; i < IDS_AT_ONCE && sweep->cursor < sweep->used.limit; i++) {
		int64_t id = 0;
		FS_TRY(fs_db_integer(sweep->db, next_sql, FS_VALUES(FS_INT(sweep->cursor)), &id));
		sweep->cursor = id ?: sweep->used.limit;
		if (sweep->cursor < sweep->used.limit && !(sweep->used.bits[id / 8] >> id % 8 & 1))
			FS_TRY(fs_db_run(sweep->db, remove_sql, FS_VALUES(FS_INT(id))));
	}
	return NULL;
}

/* A depth's stack is in the counts too. An agent that believes a removed stack known is asked for it. */
struct fs_error *fs_sweep_stacks(struct fs_sweep *sweep, bool *ret_done)
{
	if (sweep->cursor < 0)
		FS_TRY(start_marking(sweep, "SELECT max(id) FROM stacks"));
	*ret_done = sweep->cursor >= sweep->used.limit;
	bool busy = *ret_done;
	FS_TRY(mark_next(sweep, NEXT_OF("rollups", "counts"), mark_counts, &sweep->last_rollup, &busy));
	FS_TRY(mark_next(sweep, NEXT_OF("samples", "counts"), mark_counts, &sweep->last_sample, &busy));
	FS_TRY(mark_next(sweep, NEXT_OF("throw_sites", "stack"), mark_site, &sweep->last_site, &busy));
	return busy ? NULL
		    : remove_unmarked(sweep, "SELECT min(id) FROM stacks WHERE id > ?",
				      "DELETE FROM stacks WHERE id = ?");
}

struct fs_error *fs_sweep_frames(struct fs_sweep *sweep, bool *ret_done)
{
	if (sweep->cursor < 0)
		FS_TRY(start_marking(sweep, "SELECT max(id) FROM frames"));
	*ret_done = sweep->cursor >= sweep->used.limit;
	if (*ret_done) {
		free(fs_take(sweep->used.bits));
		return fs_db_run(sweep->db, "DELETE FROM marks WHERE name = '" FS_MARK_UNUSED "'", NULL);
	}
	bool busy = false;
	FS_TRY(mark_next(sweep, NEXT_OF("stacks", "message"), mark_frames, &sweep->last_stack, &busy));
	return busy ? NULL
		    : remove_unmarked(sweep, "SELECT min(id) FROM frames WHERE id > ?",
				      "DELETE FROM frames WHERE id = ?");
}

/* True if `time` is before every row of the table. */
#define BEFORE_ALL(time, table, column)                                                                      \
	time " < coalesce((SELECT min(" column ") FROM " table "), " time " + 1)"

/* A site that never had a count is the fuller stack of another, which may still have some. */
struct fs_error *fs_sweep_sites(struct fs_sweep *sweep, bool *ret_done)
{
	int64_t horizon = sweep->keeps_throw_sites ? 0 : sweep->horizons.of[FS_TIER_DAYS];
	FS_TRY(fs_sweep_page(
		sweep, FS_PAGE_OF("throw_sites"),
		"DELETE FROM throw_sites WHERE id BETWEEN ? AND ? AND last_time BETWEEN 1 AND ? - 1"
		" AND " BEFORE_ALL("last_time", "throws", "time"),
		horizon, ret_done));
	return horizon && sqlite3_changes(sweep->db->handle) ? fs_sql_raise_mark(sweep->db, FS_MARK_UNUSED, 1)
							     : NULL;
}

struct fs_error *fs_sweep_sources(struct fs_sweep *sweep, bool *ret_done)
{
	// clang-format off
	static const char sql[] =
		"DELETE FROM sources WHERE id BETWEEN ? AND ?"
		" AND NOT EXISTS (SELECT 1 FROM series WHERE source = sources.id)"
		" AND NOT EXISTS (SELECT 1 FROM occurrences WHERE source = sources.id)"
		" AND (NOT last_memory OR " BEFORE_ALL("last_memory", "footprints", "last_time") ")"
		" AND " BEFORE_ALL("last_throw", "throws", "time")
		" AND " BEFORE_ALL("last_throw", "throw_gaps", "time");
	// clang-format on
	return fs_sweep_page(sweep, FS_PAGE_OF("sources"), sql, sweep->horizons.of[FS_TIER_DAYS], ret_done);
}
