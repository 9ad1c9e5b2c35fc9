#include "aggregator/store/sqlite/tables.h"

/* Every profile has some, so a source keeps only the deepest few of each span. */
#define SPAN (5 * FS_MINUTE)

enum {
	KEPT_MAX = 8
};

static struct fs_error *consider_warning(const struct fs_arrival *arrival, int64_t source,
					 const Fs__Profile *profile, const Fs__StackUse *use,
					 int64_t stack_id)
{
	bool is_due = false;
	FS_TRY(fs_sql_claim_warning(arrival, source, use, &is_due));
	if (!is_due)
		return NULL;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(map) struct fs_map frames = { 0 };
	struct fs_stack stack;
	FS_TRY(fs_sqlite_read_stack(arrival->db, (uint64_t)stack_id, &frames, &arena, &stack));
	return fs_sql_raise_warning(arrival, profile, use, &stack);
}

struct fs_error *fs_sqlite_trim_depths(struct fs_db *db, int64_t source, int64_t end)
{
	return fs_db_run(db,
			 "DELETE FROM depths WHERE source = ?1 AND end = ?2 AND stack IN ("
			 " SELECT stack FROM depths WHERE source = ?1 AND end = ?2"
			 " ORDER BY 1.0 * used / size DESC LIMIT -1 OFFSET ?3)",
			 FS_VALUES(FS_INT(source), FS_INT(end), FS_INT(KEPT_MAX)));
}

/* What a source has for one span. */
struct kept {
	int64_t stacks[KEPT_MAX];
	size_t count;
	double lowest; /* share of the stack */
};

static struct fs_error *read_kept(struct fs_db *db, int64_t source, int64_t end, struct kept *ret)
{
	*ret = (struct kept){ .lowest = 100 };
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db, "SELECT stack, used, size FROM depths WHERE source = ? AND end = ?",
			    FS_VALUES(FS_INT(source), FS_INT(end)));
	while (ret->count < KEPT_MAX && fs_rows_next(&rows)) {
		ret->stacks[ret->count++] = fs_rows_integer(&rows, 0);
		ret->lowest = FS_MIN(ret->lowest, fs_stack_percent((uint64_t)fs_rows_integer(&rows, 1),
								   (uint64_t)fs_rows_integer(&rows, 2)));
	}
	return fs_rows_check(&rows);
}

static bool is_kept(const struct kept *kept, int64_t stack)
{
	bool found = false;
	for (size_t i = 0; i < kept->count; i++)
		found |= kept->stacks[i] == stack;
	return found;
}

static struct fs_error *find_shallowest(struct fs_db *db, int64_t source, int64_t end, int64_t *ret_stack,
					size_t *ret_count)
{
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(
		db, "SELECT stack, count(*), min(1.0 * used / size) FROM depths WHERE source = ? AND end = ?",
		FS_VALUES(FS_INT(source), FS_INT(end)));
	if (fs_rows_next(&rows)) {
		*ret_stack = fs_rows_integer(&rows, 0);
		*ret_count = (size_t)fs_rows_integer(&rows, 1);
	}
	return fs_rows_check(&rows);
}

struct fs_error *fs_sqlite_put_depths(const struct fs_arrival *arrival, int64_t source,
				      const Fs__Profile *profile, const int64_t *stack_ids)
{
	if (!profile->n_deepest)
		return NULL;
	int64_t time = arrival->delivery->time, end = time - time % SPAN + SPAN;
	struct kept kept;
	FS_TRY(read_kept(arrival->db, source, end, &kept));
	const Fs__StackUse *deepest = fs_sql_find_deepest(profile);
	size_t count = kept.count;
	for (size_t i = 0; i < profile->n_deepest; i++) {
		const Fs__StackUse *use = profile->deepest[i];
		bool is_new = !is_kept(&kept, stack_ids[use->stack]);
		if (is_new && kept.count == KEPT_MAX &&
		    fs_stack_percent(use->used_bytes, use->size_bytes) <= kept.lowest)
			continue;
		count += is_new;
		FS_TRY(fs_db_run(
			arrival->db,
			"INSERT INTO depths VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6) ON CONFLICT DO UPDATE SET"
			" first_time = min(first_time, ?6), last_time = max(last_time, ?6),"
			" used = iif(1.0 * ?4 / ?5 > 1.0 * used / size, ?4, used),"
			" size = iif(1.0 * ?4 / ?5 > 1.0 * used / size, ?5, size)",
			FS_VALUES(FS_INT(source), FS_INT(end), FS_INT(stack_ids[use->stack]),
				  FS_INT(use->used_bytes), FS_INT(use->size_bytes), FS_INT(time))));
	}
	/* Row by row, as fs_sqlite_trim_depths makes two temporary tables. */
	while (count > KEPT_MAX) {
		int64_t stack = 0;
		FS_TRY(find_shallowest(arrival->db, source, end, &stack, &count));
		if (count > KEPT_MAX)
			FS_TRY(fs_db_run(arrival->db,
					 "DELETE FROM depths WHERE source = ? AND end = ? AND stack = ?",
					 FS_VALUES(FS_INT(source), FS_INT(end), FS_INT(stack))));
		count--;
	}
	return consider_warning(arrival, source, profile, deepest, stack_ids[deepest->stack]);
}
