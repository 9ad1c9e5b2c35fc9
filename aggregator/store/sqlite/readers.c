#include "aggregator/store/sqlite/readers.h"

#include <sched.h>

void fs_readers_init(struct fs_readers *readers, const char *path, const struct fs_checkpoints *checkpoints)
{
	cpu_set_t cores;
	*readers = (struct fs_readers){ .path = path,
					.checkpoints = checkpoints,
					.spare_cores = sched_getaffinity(0, sizeof cores, &cores) == 0
							       ? CPU_COUNT(&cores) - 1
							       : 0,
					.mutex = PTHREAD_MUTEX_INITIALIZER };
}

void fs_readers_fini(struct fs_readers *readers)
{
	FS_ARRAY_EACH(reader, &readers->idle)
		fs_db_close(*reader);
	fs_array_fini(&readers->idle);
}

static struct fs_db *take_idle(struct fs_readers *readers)
{
	FS_LOCK(&readers->mutex);
	return readers->idle.count ? readers->idle.items[--readers->idle.count] : NULL;
}

struct fs_error *fs_readers_begin(struct fs_readers *readers, int64_t deadline, struct fs_db **ret)
{
	*ret = take_idle(readers);
	if (!*ret)
		FS_TRY(fs_db_open(readers->path, ret));
	(*ret)->deadline = deadline;
	FS_SQLITE(*ret)->checkpoints = readers->checkpoints;
	return fs_db_begin(*ret, "BEGIN");
}

struct fs_error *fs_readers_end(struct fs_readers *readers, struct fs_db *db, struct fs_error *error)
{
	error = fs_db_finish(db, error);
	FS_LOCK(&readers->mutex);
	if (!fs_array_push(&readers->idle, db))
		fs_db_close(db);
	return error;
}

struct fs_db *fs_readers_hire(struct fs_readers *readers, int64_t deadline)
{
	struct fs_db *db = NULL;
	if (readers->spare_cores-- > 0 && !fs_failed(fs_readers_begin(readers, deadline, &db)))
		return db;
	fs_readers_dismiss(readers, db);
	return NULL;
}

void fs_readers_dismiss(struct fs_readers *readers, struct fs_db *db)
{
	if (db)
		fs_error_free(fs_readers_end(readers, db, NULL));
	readers->spare_cores++;
}
