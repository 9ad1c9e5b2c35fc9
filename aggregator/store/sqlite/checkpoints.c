/*
 * The log starts anew only after a checkpoint that no write has overtaken, so the writer must make one
 * itself. Under load a thread first copies most of a longer log, in which a page that has changed often
 * counts once. If the thread fails, the writer copies all.
 */
#include "aggregator/store/sqlite/checkpoints.h"

#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/meter.h"

/* A log that fills sooner than this is under load. */
#define QUIET_TIME FS_SECOND
/* How long readers stand back for the thread, and after it for the writer's next commit. */
#define WAY_FOR_COPY (2 * FS_SECOND)
#define WAY_FOR_COMMIT (100 * FS_MILLISECOND)

#define LOG_SIZE_KEPT (64 * (int64_t)FS_MIB)
#define LOG_SIZE_STEP (8 * (int64_t)FS_MIB)

enum {
	QUIET_PAGES = 1000,
	LOADED_PAGES = 12000,
	OVERDUE_PAGES = 16000,
	PASSES = 3, /* each copies what was written during the one before */
	WAIT_MILLISECONDS = 10,
};

void fs_checkpoints_give_way(const struct fs_checkpoints *checkpoints)
{
	while (fs_checkpoints_want_way(checkpoints, fs_clock_boot()) && fs_meter_check())
		poll(NULL, 0, WAIT_MILLISECONDS);
}

static void *copy_log(void *context)
{
	struct fs_checkpoints *checkpoints = context;
	FS_AUTO(db) struct fs_db *db = NULL;
	int pages = 0, copied = 0;
	if (checkpoints->wants_way_until)
		poll(NULL, 0, 2 * WAIT_MILLISECONDS);
	bool works = !fs_failed(fs_db_open(checkpoints->path, &db));
	for (int pass = 0; works && pass < PASSES; pass++)
		works = sqlite3_wal_checkpoint_v2(db->handle, "main", SQLITE_CHECKPOINT_PASSIVE, &pages,
						  &copied) == SQLITE_OK;
	checkpoints->is_held_up = works && pages - copied > QUIET_PAGES;
	if (checkpoints->wants_way_until)
		checkpoints->wants_way_until = checkpoints->is_held_up ? 0 : fs_clock_boot() + WAY_FOR_COMMIT;
	checkpoints->has_copied = true;
	return NULL;
}

void fs_checkpoints_stop(struct fs_checkpoints *checkpoints)
{
	if (checkpoints->has_thread)
		pthread_join(checkpoints->thread, NULL);
	checkpoints->has_thread = false;
	checkpoints->has_copied = false;
}

static int64_t size_of_log(sqlite3 *handle)
{
	struct stat log;
	return stat(sqlite3_filename_wal(sqlite3_db_filename(handle, "main")), &log) == 0 ? log.st_size : 0;
}

bool fs_checkpoints_are_busy(const struct fs_checkpoints *checkpoints)
{
	int64_t size = size_of_log(checkpoints->writer), quiet = fs_clock_boot() - checkpoints->last_write;
	return size > 2 * LOG_SIZE_STEP &&
	       quiet < (size > LOG_SIZE_KEPT + LOG_SIZE_STEP ? FS_MINUTE : QUIET_TIME);
}

/* The writer cuts the log's file when that starts anew. To free all of a long one would take it seconds. */
static void limit_cut(sqlite3 *handle)
{
	char sql[64];
	snprintf(sql, sizeof sql, "PRAGMA journal_size_limit = %lld",
		 (long long)FS_MAX(size_of_log(handle) - LOG_SIZE_STEP, LOG_SIZE_KEPT));
	sqlite3_exec(handle, sql, NULL, NULL, NULL);
}

static int on_commit(void *context, sqlite3 *handle, const char *database, int pages)
{
	struct fs_checkpoints *checkpoints = context;
	int64_t now = fs_clock_boot();
	checkpoints->last_write = handle == checkpoints->writer ? now : checkpoints->last_write;
	checkpoints->is_loaded |=
		pages >= LOADED_PAGES || (pages >= QUIET_PAGES && now - checkpoints->last < QUIET_TIME);
	if (checkpoints->has_thread) /* if no commit overtakes it, the next starts the log anew */
		limit_cut(checkpoints->writer);
	if (!checkpoints->has_copied && (checkpoints->has_thread || pages < QUIET_PAGES))
		return SQLITE_OK;
	if (!checkpoints->has_thread && checkpoints->is_loaded) {
		if (now - checkpoints->last < (pages < LOADED_PAGES ? 4 * QUIET_TIME : QUIET_TIME / 2))
			return SQLITE_OK;
		limit_cut(checkpoints->writer);
		checkpoints->wants_way_until = pages >= OVERDUE_PAGES ? now + WAY_FOR_COPY : 0;
		if ((checkpoints->has_thread =
			     pthread_create(&checkpoints->thread, NULL, copy_log, checkpoints) == 0))
			return SQLITE_OK;
	}
	fs_checkpoints_stop(checkpoints);
	/* If that reader had just ended, the writer would copy it all. */
	if (!checkpoints->is_held_up)
		sqlite3_wal_checkpoint_v2(handle, database, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
	limit_cut(checkpoints->writer);
	checkpoints->wants_way_until = 0;
	checkpoints->last = fs_clock_boot();
	checkpoints->is_loaded = checkpoints->is_held_up;
	checkpoints->is_held_up = false;
	return SQLITE_OK;
}

void fs_checkpoints_watch(struct fs_checkpoints *checkpoints, struct fs_db *other)
{
	FS_SQLITE(other)->checkpoints = checkpoints;
	sqlite3_wal_hook(other->handle, on_commit, checkpoints);
}

void fs_checkpoints_start(struct fs_checkpoints *checkpoints, struct fs_db *writer)
{
	checkpoints->path = sqlite3_db_filename(writer->handle, "main");
	checkpoints->writer = writer->handle;
	checkpoints->last_write = fs_clock_boot();
	limit_cut(writer->handle);
	fs_checkpoints_watch(checkpoints, writer);
}
