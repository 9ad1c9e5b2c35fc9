#include "aggregator/store/sql/tables.h"

struct fs_error *fs_sql_get_mark(struct fs_db *db, const char *name, int64_t *ret)
{
	return fs_db_integer(db, "SELECT value FROM marks WHERE name = ?", FS_VALUES(FS_TEXT(name)), ret);
}

struct fs_error *fs_sql_raise_mark(struct fs_db *db, const char *name, int64_t value)
{
	return fs_db_run(db,
			 "INSERT INTO marks VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE"
			 " SET value = ?2 WHERE marks.value < ?2",
			 FS_VALUES(FS_TEXT(name), FS_INT(value)));
}

struct fs_error *fs_sql_set_mark(struct fs_db *db, const char *name, int64_t value)
{
	return fs_db_run(db, "INSERT INTO marks VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = ?2",
			 FS_VALUES(FS_TEXT(name), FS_INT(value)));
}
