#include <errno.h>

#include "aggregator/store/sqlite/sqlite_store.h"
#include "aggregator/store/sqlite/tables.h"
#include "common/base/text.h"

bool fs_sqlite_owns_file(const char *name)
{
	return fs_equal(name, FS_SQLITE_FILE) || fs_equal(name, FS_SQLITE_FILE "-wal") ||
	       fs_equal(name, FS_SQLITE_FILE "-shm") || fs_equal(name, FS_SQLITE_FILE "-journal");
}

/* Or rotation would replace the last good backup with copies of the damage. */
static struct fs_error *check_pages(struct fs_db *db)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(rows) struct fs_rows rows = fs_db_query(db, "PRAGMA quick_check(1)", NULL);
	const char *verdict = fs_rows_next(&rows) ? fs_rows_text(&rows, 0, &arena) : "";
	FS_TRY(fs_rows_check(&rows));
	FS_NEED(verdict);
	return fs_equal(verdict, "ok")
		       ? NULL
		       : fs_db_damaged(fs_error_new(FS_MALFORMED, "its pages fail SQLite's check"));
}

static struct fs_error *copy(struct fs_db *from, const char *path)
{
	int64_t version = 0;
	FS_AUTO(db) struct fs_db *to = NULL;
	FS_TRY(fs_db_run(from, "BEGIN", NULL));
	FS_TRY(fs_sqlite_check_version(from, &version));
	FS_TRY(fs_db_open(path, &to));
	struct fs_error *error = fs_db_copy(from, to);
	return error && error->code == FS_UNAVAILABLE
		       ? fs_error_remedy(error, "check that there is room for the backup")
		       : error ?: check_pages(to);
}

struct fs_error *fs_sqlite_backup(const char *data_dir, const char *to)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *source = fs_arena_printf(&arena, "%s/" FS_SQLITE_FILE, data_dir),
		   *target = fs_arena_printf(&arena, "%s/" FS_SQLITE_FILE, to);
	FS_NEED(source && target);
	if (access(source, R_OK | W_OK) < 0)
		return fs_error_remedy(
			fs_error_os(errno, "open %s", source),
			"give the aggregator's --data-dir or --config, as its user or as root");
	FS_AUTO(db) struct fs_db *from = NULL;
	struct fs_error *error = fs_db_open(source, &from) ?: copy(from, target);
	return error ? fs_error_wrap(error, "copy %s", source) : NULL;
}
