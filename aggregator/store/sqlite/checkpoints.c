/*
 * The log starts anew only after a checkpoint that no write has overtaken, so the writer must make one
 * itself. Under load a thread first copies most of a longer log, in which a page that has changed often
 * counts once. A failure only leaves the log longer.
 */
#include "aggregator/store/sqlite/checkpoints.h"

#include "common/base/clock.h"

/* A log that fills sooner than this is under load. */
#define QUIET_TIME FS_SECOND

enum {
	QUIET_PAGES = 1000,
	LOADED_PAGES = 12000,
	PASSES = 3, /* each copies what was written during the one before */
};

static void *copy_log(void *context)
{
	struct fs_checkpoints *checkpoints = context;
	FS_AUTO(db) struct fs_db *db = NULL;
	struct fs_error *error = fs_db_open(checkpoints->path, &db);
	for (int pass = 0; !error && pass < PASSES; pass++)
		error = fs_db_script(db, "PRAGMA wal_checkpoint(PASSIVE)");
	fs_error_free(error);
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

static int on_commit(void *context, sqlite3 *handle, const char *database, int pages)
{
	struct fs_checkpoints *checkpoints = context;
	int64_t now = fs_clock_boot();
	checkpoints->is_loaded |= pages >= QUIET_PAGES && now - checkpoints->last < QUIET_TIME;
	if (!checkpoints->has_copied && (checkpoints->has_thread || pages < QUIET_PAGES))
		return SQLITE_OK;
	if (!checkpoints->has_thread && checkpoints->is_loaded) {
		if (now - checkpoints->last < (pages < LOADED_PAGES ? 4 * QUIET_TIME : QUIET_TIME / 2))
			return SQLITE_OK;
		if ((checkpoints->has_thread =
			     pthread_create(&checkpoints->thread, NULL, copy_log, checkpoints) == 0))
			return SQLITE_OK;
	}
	fs_checkpoints_stop(checkpoints);
	sqlite3_wal_checkpoint_v2(handle, database, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
	checkpoints->last = fs_clock_boot();
	checkpoints->is_loaded = false;
	return SQLITE_OK;
}

void fs_checkpoints_start(struct fs_checkpoints *checkpoints, struct fs_db *writer)
{
	checkpoints->path = sqlite3_db_filename(writer->handle, "main");
	sqlite3_wal_hook(writer->handle, on_commit, checkpoints);
}
