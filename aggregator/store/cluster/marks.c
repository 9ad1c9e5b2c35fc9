/* The numbers that the ClickHouse half keeps in PostgreSQL. */
#include "aggregator/store/cluster/cluster.h"

static struct fs_error *read_marks(struct fs_db *db, const char *const *names, size_t count, int64_t *ret)
{
	FS_AUTO(buffer) struct fs_buffer list = { 0 };
	for (size_t i = 0; i < count; i++)
		fs_buffer_printf(&list, "%s%s", i ? "\n" : "", names[i]);
	FS_TRY(fs_buffer_check(&list));
	FS_AUTO(rows)
	struct fs_rows rows = fs_db_query(db,
					  "SELECT (SELECT value FROM marks WHERE name = wanted)"
					  " FROM unnest(string_to_array(?, chr(10))) AS wanted",
					  FS_VALUES(FS_TEXT(fs_buffer_text(&list))));
	for (size_t i = 0; i < count; i++)
		ret[i] = fs_rows_next(&rows) ? fs_rows_integer(&rows, 0) : 0;
	return fs_rows_check(&rows);
}

static struct fs_error *get(void *store, const char *const *names, size_t count, int64_t *ret)
{
	return FS_SQL_GLANCING(store, read_marks(db, names, count, ret));
}

static struct fs_error *set(void *store, const char *name, int64_t value)
{
	return FS_SQL_GLANCING(store, fs_sql_set_mark(db, name, value));
}

struct fs_marks fs_cluster_marks(struct fs_cluster *cluster)
{
	return (struct fs_marks){ get, set, cluster };
}
