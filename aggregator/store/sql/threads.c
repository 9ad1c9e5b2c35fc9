#include "aggregator/store/sql/tables.h"
#include "proto/labels.h"

/* An agent bounds the names of one batch, which does not stop a program that keeps making up new ones. */
struct fs_error *fs_sql_intern_thread(const struct fs_arrival *arrival, int64_t source, const char *name,
				      int64_t *ret_id, bool *ret_replaced)
{
	struct fs_db *db = arrival->db;
	static const char select[] = "SELECT id FROM threads WHERE release_id = ? AND name = ?";
	int64_t release = 0, count = 0;
	*ret_id = 0;
	*ret_replaced = false;
	if (!*name)
		return NULL;
	FS_TRY(fs_db_integer(db,
			     "SELECT release_id FROM sources JOIN workloads ON workloads.id = workload WHERE "
			     "sources.id = ?",
			     FS_VALUES(FS_INT(source)), &release));
	FS_TRY(fs_db_integer(db, select, FS_VALUES(FS_INT(release), FS_TEXT(name)), ret_id));
	if (*ret_id)
		return NULL;
	FS_TRY(fs_db_integer(db, "SELECT count(*) FROM threads WHERE release_id = ?",
			     FS_VALUES(FS_INT(release)), &count));
	uint64_t limit = arrival->delivery->limits.thread_names;
	*ret_replaced = limit && (uint64_t)count >= limit;
	return fs_db_intern(db, select, "INSERT INTO threads (release_id, name) VALUES (?, ?)",
			    FS_VALUES(FS_INT(release), FS_TEXT(*ret_replaced ? FS_OTHER_THREADS : name)),
			    ret_id);
}

struct fs_error *fs_sql_read_thread(struct fs_db *db, uint64_t id, struct fs_map *names,
				    struct fs_arena *arena, const char **ret)
{
	const char **known = fs_map_put(names, &id, sizeof id, sizeof(void *), NULL);
	FS_NEED(known);
	if (!*known && id) {
		FS_AUTO(rows)
		struct fs_rows rows =
			fs_db_query(db, "SELECT name FROM threads WHERE id = ?", FS_VALUES(FS_INT(id)));
		if (!fs_rows_next(&rows))
			return fs_rows_check(&rows)
				       ?: fs_db_damaged(fs_error_new(FS_GONE, "a thread's name is missing"));
		FS_NEED(*known = fs_rows_text(&rows, 0, arena));
	}
	*ret = *known ?: "";
	return NULL;
}
