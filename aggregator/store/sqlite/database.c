#include "aggregator/store/sqlite/database.h"

#include <stdio.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/meter.h"

enum {
	BUSY_MILLISECONDS = 10000,
	STEPS_BETWEEN_CLOCK_CHECKS = 2000
};

/* Never FS_MALFORMED or FS_LIMIT, which would tell an agent that its batch is at fault. */
static struct fs_error *check(const struct fs_db *db, int result)
{
	int kind = result & 0xff;
	if (kind == SQLITE_OK || kind == SQLITE_ROW || kind == SQLITE_DONE)
		return NULL;
	FS_NEED(kind != SQLITE_NOMEM);
	if (kind == SQLITE_INTERRUPT)
		return fs_db_late();
	struct fs_error *error =
		fs_error_new(FS_UNAVAILABLE, "the store failed: %s", sqlite3_errmsg(db->handle));
	if (kind == SQLITE_CORRUPT || kind == SQLITE_NOTADB)
		return fs_db_damaged(error);
	return fs_error_remedy(
		error, kind == SQLITE_BUSY
			       ? "end what else writes to the aggregator's database"
			       : "check that the aggregator's data directory is writable and has room");
}

static int past_deadline(void *context)
{
	const struct fs_db *db = context;
	return (db->deadline && fs_clock_boot() > db->deadline) || !fs_meter_check();
}

void fs_db_forget_ids(struct fs_db *db)
{
	fs_hash_index_fini(&FS_SQLITE(db)->stack_ids);
	fs_hash_index_fini(&FS_SQLITE(db)->frame_ids);
}

struct fs_error *fs_db_size_caches(struct fs_db *db, size_t stacks)
{
	enum {
		STACKS_FOR_A_KIB = 32, /* the pages that a large fleet keeps changing; more slows commits */
		KIB_MIN = 2000	       /* SQLite's own default */
	};
	char sql[64];
	FS_SQLITE(db)->ids_max = stacks;
	snprintf(sql, sizeof sql, "PRAGMA cache_size = -%zu",
		 FS_MAX(stacks / STACKS_FOR_A_KIB, (size_t)KIB_MIN));
	return fs_db_script(db, sql);
}

static void close_db(struct fs_db *db)
{
	FS_MAP_EACH(sqlite3_stmt *, statement, &db->statements)
		sqlite3_finalize(*statement);
	fs_map_fini(&db->statements);
	fs_db_forget_ids(db);
	sqlite3_close(db->handle);
	free(db);
}

static int bind(sqlite3_stmt *statement, int position, const struct fs_value *value)
{
	if (value->type == FS_VALUE_INTEGER || value->type == FS_VALUE_BOOLEAN)
		return sqlite3_bind_int64(statement, position, value->integer);
	if (value->type == FS_VALUE_TEXT)
		return sqlite3_bind_text(statement, position, value->data, -1, SQLITE_STATIC);
	return sqlite3_bind_blob64(statement, position, value->data ?: "", value->size, SQLITE_STATIC);
}

static struct fs_rows query(struct fs_db *db, const char *sql, const struct fs_value *values)
{
	sqlite3_stmt **cached = fs_map_put(&db->statements, &sql, sizeof sql, sizeof(void *), NULL);
	struct fs_rows rows = { .db = db, .result = cached ? SQLITE_OK : SQLITE_NOMEM };
	if (cached && !*cached)
		rows.result =
			sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, cached, NULL);
	rows.statement = cached ? *cached : NULL;
	int count = values && rows.result == SQLITE_OK ? sqlite3_bind_parameter_count(rows.statement) : 0;
	for (int i = 0; i < count && values[i].type && rows.result == SQLITE_OK; i++)
		rows.result = bind(rows.statement, i + 1, &values[i]);
	return rows;
}

static bool next_row(struct fs_rows *rows)
{
	if (rows->result == SQLITE_OK || rows->result == SQLITE_ROW)
		rows->result = sqlite3_step(rows->statement);
	if (rows->result == SQLITE_ROW && !fs_meter_take_row())
		rows->result = SQLITE_INTERRUPT;
	return rows->result == SQLITE_ROW;
}

static struct fs_error *check_rows(const struct fs_rows *rows)
{
	return check(rows->db, rows->result);
}

static void end_rows(struct fs_rows *rows)
{
	sqlite3_reset(rows->statement);
}

static int64_t get_integer(const struct fs_rows *rows, int column)
{
	return sqlite3_column_int64(rows->statement, column);
}

static ProtobufCBinaryData get_blob(const struct fs_rows *rows, int column)
{
	const void *data = sqlite3_column_blob(rows->statement, column);
	return fs_bytes(data, data ? (size_t)sqlite3_column_bytes(rows->statement, column) : 0);
}

static struct fs_error *insert(struct fs_db *db, const char *sql, const struct fs_value *values,
			       int64_t *ret_id)
{
	FS_TRY(fs_db_run(db, sql, values));
	*ret_id = sqlite3_last_insert_rowid(db->handle);
	return NULL;
}

static size_t count_changes(const struct fs_db *db)
{
	return (size_t)sqlite3_changes(db->handle);
}

static const struct fs_db_driver driver = {
	.close = close_db,
	.query = query,
	.scan = query,
	.insert = insert,
	.count_changes = count_changes,
	.next_row = next_row,
	.check_rows = check_rows,
	.end_rows = end_rows,
	.get_integer = get_integer,
	.get_blob = get_blob,
	.tally_deaths = fs_sqlite_tally_deaths,
};

struct fs_error *fs_db_open(const char *path, struct fs_db **ret)
{
	struct fs_sqlite *whole = calloc(1, sizeof *whole);
	FS_NEED(whole);
	FS_AUTO(db) struct fs_db *db = &whole->db;
	db->driver = &driver;
	FS_TRY(check(db, sqlite3_open_v2(path, (sqlite3 **)&db->handle,
					 SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
					 NULL)));
	/* Looking at a store, or refusing it, takes no file away. */
	if (access(sqlite3_filename_wal(sqlite3_db_filename(db->handle, "main")), F_OK) == 0)
		fs_db_keep_log_files(db);
	sqlite3_busy_timeout(db->handle, BUSY_MILLISECONDS);
	sqlite3_progress_handler(db->handle, STEPS_BETWEEN_CLOCK_CHECKS, past_deadline, db);
	/* FULL: an acknowledgement promises that the batch survives a power cut. */
	FS_TRY(fs_db_script(
		db, "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA trusted_schema = OFF"));
	*ret = fs_take(db);
	return NULL;
}

struct fs_error *fs_db_script(struct fs_db *db, const char *sql)
{
	return check(db, sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

struct fs_error *fs_db_begin(struct fs_db *db, const char *sql)
{
	if (!sqlite3_get_autocommit(db->handle))
		FS_TRY(fs_db_script(db, "ROLLBACK"));
	return fs_db_run(db, sql, NULL);
}

void fs_db_keep_log_files(struct fs_db *db)
{
	sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){ 1 });
}

struct fs_error *fs_db_finish(struct fs_db *db, struct fs_error *error)
{
	db->deadline = 0;
	error = error ?: fs_db_run(db, "COMMIT", NULL);
	if (error)
		fs_db_forget_ids(db);
	if (sqlite3_get_autocommit(db->handle))
		return error;
	/* Nothing may interrupt this, or the connection would keep its old snapshot. */
	sqlite3_progress_handler(db->handle, 0, NULL, NULL);
	fs_error_free(fs_db_script(db, "ROLLBACK"));
	sqlite3_progress_handler(db->handle, STEPS_BETWEEN_CLOCK_CHECKS, past_deadline, db);
	return error;
}

bool fs_db_empty_log(struct fs_db *db)
{
	sqlite3_busy_timeout(db->handle, 0); /* writers would wait for as long as this does */
	int result = sqlite3_wal_checkpoint_v2(db->handle, "main", SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
	sqlite3_busy_timeout(db->handle, BUSY_MILLISECONDS);
	return result == SQLITE_OK;
}

void fs_db_spare_log(struct fs_db *db)
{
	struct stat log;
	if (stat(sqlite3_filename_wal(sqlite3_db_filename(db->handle, "main")), &log) == 0 && log.st_size)
		sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
}

/* In one step, as another process's write between two would start it over. */
struct fs_error *fs_db_copy(struct fs_db *from, struct fs_db *to)
{
	sqlite3_backup *backup = sqlite3_backup_init(to->handle, "main", from->handle, "main");
	if (!backup)
		return check(to, sqlite3_errcode(to->handle));
	int result = sqlite3_backup_step(backup, -1);
	sqlite3_backup_finish(backup);
	return check(to, result);
}
