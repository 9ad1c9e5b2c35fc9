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
	FS_TRY(fs_sqlite_claim_warning(arrival, source, use, &is_due));
	if (!is_due)
		return NULL;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(map) struct fs_map frames = { 0 };
	struct fs_stack stack;
	FS_TRY(fs_sqlite_read_stack(arrival->db, (uint64_t)stack_id, &frames, &arena, &stack));
	return fs_sqlite_raise_warning(arrival, profile, use, &stack);
}

struct fs_error *fs_sqlite_trim_depths(struct fs_db *db, int64_t source, int64_t end)
{
	return fs_db_run(db,
			 "DELETE FROM depths WHERE source = ?1 AND end = ?2 AND stack IN ("
			 " SELECT stack FROM depths WHERE source = ?1 AND end = ?2"
			 " ORDER BY 1.0 * used / size DESC LIMIT -1 OFFSET ?3)",
			 FS_VALUES(FS_INT(source), FS_INT(end), FS_INT(KEPT_MAX)));
}

struct fs_error *fs_sqlite_put_depths(const struct fs_arrival *arrival, int64_t source,
				      const Fs__Profile *profile, const int64_t *stack_ids)
{
	int64_t time = arrival->delivery->time, end = time - time % SPAN + SPAN;
	const Fs__StackUse *deepest = fs_sqlite_find_deepest(profile);
	for (size_t i = 0; i < profile->n_deepest; i++) {
		const Fs__StackUse *use = profile->deepest[i];
		FS_TRY(fs_db_run(
			arrival->db,
			"INSERT INTO depths VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6) ON CONFLICT DO UPDATE SET"
			" first_time = min(first_time, ?6), last_time = max(last_time, ?6),"
			" used = iif(1.0 * ?4 / ?5 > 1.0 * used / size, ?4, used),"
			" size = iif(1.0 * ?4 / ?5 > 1.0 * used / size, ?5, size)",
			FS_VALUES(FS_INT(source), FS_INT(end), FS_INT(stack_ids[use->stack]),
				  FS_INT(use->used_bytes), FS_INT(use->size_bytes), FS_INT(time))));
	}
	if (!deepest)
		return NULL;
	FS_TRY(fs_sqlite_trim_depths(arrival->db, source, end));
	return consider_warning(arrival, source, profile, deepest, stack_ids[deepest->stack]);
}
