/* Connections and transactions. One connection writes; each reader has its own, and a snapshot of its own. */
#include "aggregator/store/sqlite/sqlite_store.h"

#include <sys/stat.h>

#include "aggregator/store/sql/operations.h"
#include "aggregator/store/sqlite/sweep.h"
#include "aggregator/store/sqlite/writer.h"

/* After a step, retention leaves the writer to ingestion, the longer the more deliveries it has kept waiting.
 */
#define YIELD_FOR_A_DELIVERY (10 * FS_MILLISECOND)
#define YIELD_MAX (250 * FS_MILLISECOND)

struct sqlite_store {
	struct fs_sql_store sql;
	char *path;
	pthread_mutex_t upkeep_mutex; /* keeps retention from the rows of a roll-up that is being summed */
	struct fs_writer writer;
	struct fs_sweep sweep;	    /* under the writer's mutex */
	int64_t sweep_yields_until; /* under `upkeep_mutex` */
	struct fs_readers readers;
};

static struct fs_error *begin(struct fs_store *base, enum fs_transaction kind, int64_t deadline,
			      struct fs_db **ret)
{
	struct sqlite_store *store = (struct sqlite_store *)base;
	if (kind == FS_GLANCE || kind == FS_READ)
		return fs_readers_begin(&store->readers, deadline, ret);
	pthread_mutex_lock(&store->writer.mutex);
	*ret = store->writer.db;
	return fs_db_begin(*ret, "BEGIN IMMEDIATE");
}

static struct fs_error *end(struct fs_store *base, enum fs_transaction kind, struct fs_db *db,
			    struct fs_error *error)
{
	struct sqlite_store *store = (struct sqlite_store *)base;
	if (kind == FS_GLANCE || kind == FS_READ)
		return fs_readers_end(&store->readers, db, error);
	error = fs_db_finish(db, error);
	pthread_mutex_unlock(&store->writer.mutex);
	return error;
}

static void close_store(struct fs_store *base)
{
	struct sqlite_store *store = (struct sqlite_store *)base;
	fs_readers_fini(&store->readers);
	fs_sweep_fini(&store->sweep);
	fs_writer_close(&store->writer);
	free(store->path);
	free(store);
}

static struct fs_error *open_store(const struct fs_store_settings *settings, struct fs_store **ret)
{
	struct sqlite_store *store = calloc(1, sizeof *store);
	FS_NEED(store);
	store->sql = (struct fs_sql_store){ { .ops = &fs_sqlite_store }, begin, end };
	FS_AUTO(store) struct fs_store *base = &store->sql.base;
	pthread_mutex_init(&store->upkeep_mutex, NULL);
	char *path = NULL;
	FS_NEED(asprintf(&path, "%s/" FS_SQLITE_FILE, settings->data_dir) >= 0);
	store->path = path;
	fs_readers_init(&store->readers, path, &store->writer.checkpoints);
	struct stat status;
	base->is_new_file = stat(path, &status) < 0 || !status.st_size;
	struct fs_error *error = fs_writer_open(&store->writer, path);
	if (error)
		return fs_error_wrap(error, "open %s", path);
	fs_db_keep_log_files(store->writer.db);
	FS_TRY(fs_db_size_caches(store->writer.db, settings->cached_stacks ?: FS_CACHED_STACKS));
	*ret = fs_take(base);
	return NULL;
}

static struct fs_error *put(struct fs_store *base, const struct fs_delivery *delivery,
			    struct fs_receipt *receipt)
{
	return fs_writer_put(&((struct sqlite_store *)base)->writer, delivery, receipt);
}

static struct fs_error *sum_rollups(struct fs_store *base, int64_t now, struct fs_rollups *out)
{
	return FS_SQL_READING(base, 0, fs_sqlite_sum_rollups(db, now, out));
}

static struct fs_error *put_rollups(struct fs_store *base, struct fs_rollups *rollups)
{
	return rollups->span ? FS_SQL_WRITING(base, FS_WRITE_ALL, fs_sqlite_put_rollups(db, rollups)) : NULL;
}

static struct fs_error *maintain(struct fs_store *base, int64_t now, bool *ret_more)
{
	FS_LOCK(&((struct sqlite_store *)base)->upkeep_mutex);
	FS_AUTO(rollups) struct fs_rollups rollups = { 0 };
	FS_TRY(sum_rollups(base, now, &rollups) ?: put_rollups(base, &rollups));
	*ret_more = rollups.more;
	return NULL;
}

static struct fs_error *expire(struct fs_store *base, const struct fs_retention *retention,
			       const Fs__Clocks *now, struct fs_expiry *ret)
{
	struct sqlite_store *store = (struct sqlite_store *)base;
	FS_AUTO(unlock) pthread_mutex_t *upkeep = &store->upkeep_mutex;
	pthread_mutex_lock(upkeep);
	*ret = (struct fs_expiry){ .more = true };
	if (fs_clock_boot() < store->sweep_yields_until)
		return NULL;
	FS_LOCK(&store->writer.mutex);
	/* Retention writes faster than the thread copies, and what that leaves falls to the writer. */
	if (fs_checkpoints_are_copying(&store->writer.checkpoints))
		return NULL;
	if (!store->sweep.db) {
		FS_TRY(fs_sweep_connect(&store->sweep, store->path));
		fs_writer_watch(&store->writer, store->sweep.db);
	}
	struct fs_error *error = fs_sqlite_expire(&store->sweep, retention, now, ret);
	store->sweep_yields_until =
		fs_clock_boot() +
		FS_MIN((int64_t)fs_writer_count_waiting(&store->writer) * YIELD_FOR_A_DELIVERY, YIELD_MAX);
	return error;
}

static struct fs_error *get_thinning(struct fs_store *base, const struct fs_filter *filter,
				     struct fs_thinning *ret)
{
	return FS_SQL_READING(base, 0, fs_sqlite_get_thinning(db, filter, ret));
}

static struct fs_error *merge_profiles(struct fs_store *base, const struct fs_filter *filter,
				       struct fs_arena *arena, struct fs_merged_profile *out)
{
	return FS_SQL_READING(base, filter->deadline,
			      fs_sqlite_merge_profiles(db, filter, false, NULL, arena, out));
}

static struct fs_error *slice_profiles(struct fs_store *base, const struct fs_filter *filter,
				       const struct fs_slicing *slicing, struct fs_arena *arena,
				       struct fs_merged_profile *out)
{
	return FS_SQL_READING(base, filter->deadline,
			      fs_sqlite_merge_profiles(db, filter, false, slicing, arena, out));
}

static struct fs_error *sum_profiles(struct fs_store *base, const struct fs_filter *filter,
				     const struct fs_slicing *steps, fs_sums_visitor *visit, void *context,
				     struct fs_arena *arena, struct fs_summed_profile *out)
{
	struct fs_readers *readers = &((struct sqlite_store *)base)->readers;
	return FS_SQL_READING(base, filter->deadline,
			      fs_sqlite_sum_profiles(db, readers, filter, steps, visit, context, arena, out));
}

static struct fs_error *merge_depths(struct fs_store *base, const struct fs_filter *filter,
				     struct fs_arena *arena, struct fs_merged_profile *out)
{
	return FS_SQL_READING(base, filter->deadline,
			      fs_sqlite_merge_profiles(db, filter, true, NULL, arena, out));
}

static struct fs_error *list_throws(struct fs_store *base, const struct fs_filter *filter,
				    struct fs_arena *arena, struct fs_throw_records *out)
{
	return FS_SQL_READING(base, filter->deadline, fs_sqlite_list_throws(db, filter, arena, out));
}

static struct fs_error *recall_throws(struct fs_store *base, fs_throw_identifier *identify,
				      const void *context)
{
	return FS_SQL_WRITING(base, FS_WRITE_ALL, fs_sqlite_recall_throws(db, identify, context));
}

static struct fs_error *find_next_profile(struct fs_store *base, int64_t source, int64_t time, int64_t *ret)
{
	return FS_SQL_READING(base, 0, fs_sqlite_next_profile(db, source, time, ret));
}

static struct fs_error *visit_frames(struct fs_store *base, fs_frame_visitor *visit, void *context)
{
	return FS_SQL_READING(base, 0, fs_sqlite_visit_frames(db, visit, context));
}

const struct fs_store_ops fs_sqlite_store = { .name = "sqlite",
					      .open = open_store,
					      .close = close_store,
					      .put = put,
					      .maintain = maintain,
					      .expire = expire,
					      .get_thinning = get_thinning,
					      .backup = fs_sqlite_backup,
					      .owns_file = fs_sqlite_owns_file,
					      .merge_profiles = merge_profiles,
					      .slice_profiles = slice_profiles,
					      .sum_profiles = sum_profiles,
					      .merge_depths = merge_depths,
					      .list_throws = list_throws,
					      .recall_throws = recall_throws,
					      .find_next_profile = find_next_profile,
					      .visit_frames = visit_frames,
					      FS_SQL_OPERATIONS };
