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
			 " SELECT stack FROM depths JOIN stacks ON id = stack WHERE source = ?1 AND end = ?2"
			 " ORDER BY 1.0 * used / size DESC, hash DESC LIMIT -1 OFFSET ?3)",
			 FS_VALUES(FS_INT(source), FS_INT(end), FS_INT(KEPT_MAX)));
}

struct depth {
	int64_t stack;
	double share;
	bool has_hash; /* it is read only for a tie */
	struct fs_hash hash;
};

/* What a source has for one span. */
struct kept {
	struct fs_db *db;
	int64_t source, end;
	struct depth depths[KEPT_MAX];
	size_t count;
};

static double share_of(uint64_t used, uint64_t size)
{
	return (double)used / (double)size;
}

static struct fs_error *read_kept(struct kept *kept)
{
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(kept->db, "SELECT stack, used, size FROM depths WHERE source = ? AND end = ?",
			    FS_VALUES(FS_INT(kept->source), FS_INT(kept->end)));
	while (kept->count < KEPT_MAX && fs_rows_next(&rows))
		kept->depths[kept->count++] =
			(struct depth){ fs_rows_integer(&rows, 0),
					.share = share_of((uint64_t)fs_rows_integer(&rows, 1),
							  (uint64_t)fs_rows_integer(&rows, 2)) };
	return fs_rows_check(&rows);
}

static struct fs_error *read_hash(struct fs_db *db, struct depth *depth)
{
	if (depth->has_hash)
		return NULL;
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db, "SELECT hash FROM stacks WHERE id = ?", FS_VALUES(FS_INT(depth->stack)));
	ProtobufCBinaryData stored = fs_rows_next(&rows) ? fs_rows_blob(&rows, 0) : fs_bytes(NULL, 0);
	if (stored.len == sizeof depth->hash)
		memcpy(&depth->hash, stored.data, sizeof depth->hash);
	depth->has_hash = true;
	return fs_rows_check(&rows);
}

/* Ties go by the hash, so that neither the order of arrival nor the kind of store decides what is kept. */
static struct fs_error *take_if_shallower(struct fs_db *db, struct depth *depth, struct depth **shallowest)
{
	int order = FS_COMPARE(depth->share, (*shallowest)->share);
	if (!order) {
		FS_TRY(read_hash(db, depth) ?: read_hash(db, *shallowest));
		order = memcmp(&depth->hash, &(*shallowest)->hash, sizeof depth->hash);
	}
	*shallowest = order < 0 ? depth : *shallowest;
	return NULL;
}

static struct fs_error *admit(struct kept *kept, struct depth depth, bool *ret_admitted)
{
	*ret_admitted = true;
	for (size_t i = 0; i < kept->count; i++) {
		if (kept->depths[i].stack == depth.stack) {
			kept->depths[i].share = FS_MAX(kept->depths[i].share, depth.share);
			return NULL;
		}
	}
	if (kept->count < KEPT_MAX) {
		kept->depths[kept->count++] = depth;
		return NULL;
	}
	struct depth *shallowest = &depth;
	for (size_t i = 0; i < kept->count; i++)
		FS_TRY(take_if_shallower(kept->db, &kept->depths[i], &shallowest));
	*ret_admitted = shallowest != &depth;
	int64_t ousted = shallowest->stack;
	if (!*ret_admitted)
		return NULL;
	*shallowest = depth;
	return fs_db_run(kept->db, "DELETE FROM depths WHERE source = ? AND end = ? AND stack = ?",
			 FS_VALUES(FS_INT(kept->source), FS_INT(kept->end), FS_INT(ousted)));
}

struct fs_error *fs_sqlite_put_depths(const struct fs_arrival *arrival, int64_t source,
				      const Fs__Profile *profile, const int64_t *stack_ids)
{
	if (!profile->n_deepest)
		return NULL;
	int64_t time = arrival->delivery->time;
	struct kept kept = { arrival->db, source, .end = time - time % SPAN + SPAN };
	FS_TRY(read_kept(&kept));
	for (size_t i = 0; i < profile->n_deepest; i++) {
		const Fs__StackUse *use = profile->deepest[i];
		struct depth depth = { stack_ids[use->stack], share_of(use->used_bytes, use->size_bytes),
				       true, arrival->delivery->stacks[use->stack].hash };
		bool is_admitted = false;
		FS_TRY(admit(&kept, depth, &is_admitted));
		if (!is_admitted)
			continue;
		FS_TRY(fs_db_run(
			arrival->db,
			"INSERT INTO depths VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6) ON CONFLICT DO UPDATE SET"
			" first_time = min(first_time, ?6), last_time = max(last_time, ?6),"
			" used = iif(1.0 * ?4 / ?5 > 1.0 * used / size, ?4, used),"
			" size = iif(1.0 * ?4 / ?5 > 1.0 * used / size, ?5, size)",
			FS_VALUES(FS_INT(source), FS_INT(kept.end), FS_INT(depth.stack),
				  FS_INT(use->used_bytes), FS_INT(use->size_bytes), FS_INT(time))));
	}
	const Fs__StackUse *deepest = fs_sql_find_deepest(profile);
	return consider_warning(arrival, source, profile, deepest, stack_ids[deepest->stack]);
}
