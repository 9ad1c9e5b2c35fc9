/* Connections and transactions. One connection writes; each reader has its own, and a snapshot of its own. */
#include "aggregator/store/sqlite/sqlite_store.h"

#include "aggregator/store/sqlite/tables.h"

struct sqlite_store {
	struct fs_store base;
	char *path;
	pthread_mutex_t writer_mutex, readers_mutex;
	struct fs_db *writer;
	FS_ARRAY(struct fs_db *) idle_readers;
};

/* Evaluates `work`, which may use `db`, in a write transaction, and gives its error or the commit's. */
#define WRITING(base, work)                                                                                  \
	({                                                                                                   \
		struct sqlite_store *store = (struct sqlite_store *)(base);                                  \
		FS_LOCK(&store->writer_mutex);                                                               \
		struct fs_db *db = store->writer;                                                            \
		fs_db_finish(db, fs_db_run(db, "BEGIN IMMEDIATE", NULL) ?: (work));                          \
	})

/* Likewise, in a read transaction. */
#define READING(base, deadline, work)                                                                        \
	({                                                                                                   \
		struct fs_db *db = NULL;                                                                     \
		struct fs_error *error =                                                                     \
			start_reading((struct sqlite_store *)(base), deadline, &db) ?: (work);               \
		end_reading((struct sqlite_store *)(base), db, error);                                       \
	})

static struct fs_db *take_idle_reader(struct sqlite_store *store)
{
	FS_LOCK(&store->readers_mutex);
	return store->idle_readers.count ? store->idle_readers.items[--store->idle_readers.count] : NULL;
}

static struct fs_error *start_reading(struct sqlite_store *store, int64_t deadline, struct fs_db **ret)
{
	*ret = take_idle_reader(store);
	if (!*ret)
		FS_TRY(fs_db_open(store->path, ret));
	(*ret)->deadline = deadline;
	return fs_db_run(*ret, "BEGIN", NULL);
}

static struct fs_error *end_reading(struct sqlite_store *store, struct fs_db *db, struct fs_error *error)
{
	if (!db)
		return error;
	error = fs_db_finish(db, error);
	FS_LOCK(&store->readers_mutex);
	if (!fs_array_push(&store->idle_readers, db))
		fs_db_close(db);
	return error;
}

static void close_store(struct fs_store *base)
{
	struct sqlite_store *store = (struct sqlite_store *)base;
	FS_ARRAY_EACH(reader, &store->idle_readers)
		fs_db_close(*reader);
	fs_array_fini(&store->idle_readers);
	fs_db_close(store->writer);
	free(store->path);
	free(store);
}

static struct fs_error *open_store(const char *data_dir, struct fs_store **ret)
{
	struct sqlite_store *store = calloc(1, sizeof *store);
	FS_NEED(store);
	store->base.ops = &fs_sqlite_store;
	FS_AUTO(store) struct fs_store *base = &store->base;
	pthread_mutex_init(&store->writer_mutex, NULL);
	pthread_mutex_init(&store->readers_mutex, NULL);
	char *path = NULL;
	FS_NEED(asprintf(&path, "%s/" FS_SQLITE_FILE, data_dir) >= 0);
	store->path = path;
	struct fs_error *error = fs_db_open(path, &store->writer) ?: fs_sqlite_migrate(store->writer);
	if (error)
		return fs_error_wrap(error, "open %s", path);
	*ret = fs_take(base);
	return NULL;
}

static struct fs_error *put(struct fs_store *base, const struct fs_delivery *delivery,
			    struct fs_receipt *receipt)
{
	return WRITING(base, fs_sqlite_put(db, delivery, receipt));
}

static struct fs_error *maintain(struct fs_store *base, int64_t now, bool *ret_more)
{
	return WRITING(base, fs_sqlite_maintain(db, now, ret_more));
}

static struct fs_error *list_hosts(struct fs_store *base, struct fs_arena *arena, fs_host_records *out)
{
	return READING(base, 0, fs_sqlite_list_hosts(db, arena, out));
}

static struct fs_error *list_sources(struct fs_store *base, struct fs_arena *arena, fs_sources *out)
{
	return READING(base, 0, fs_sqlite_list_sources(db, arena, out));
}

static struct fs_error *merge_profiles(struct fs_store *base, const struct fs_filter *filter,
				       struct fs_arena *arena, struct fs_merged_profile *out)
{
	return READING(base, filter->deadline, fs_sqlite_merge_profiles(db, filter, arena, out));
}

static struct fs_error *list_signatures(struct fs_store *base, const struct fs_filter *filter,
					const char *prefix, struct fs_arena *arena, fs_signatures *out)
{
	return READING(base, filter->deadline, fs_sqlite_list_signatures(db, filter, prefix, arena, out));
}

static struct fs_error *get_occurrence(struct fs_store *base, const struct fs_filter *filter, const char *id,
				       struct fs_arena *arena, Fs__Occurrence **ret)
{
	return READING(base, filter->deadline, fs_sqlite_get_occurrence(db, filter, id, arena, ret));
}

static struct fs_error *next_alert(struct fs_store *base, const char *channel, int64_t now,
				   struct fs_arena *arena, struct fs_pending_alert *ret, int64_t *ret_due)
{
	return READING(base, 0, fs_sqlite_next_alert(db, channel, now, arena, ret, ret_due));
}

static struct fs_error *record_attempt(struct fs_store *base, const char *alert_id,
				       const struct fs_alert_attempt *attempt)
{
	return WRITING(base, fs_sqlite_record_attempt(db, alert_id, attempt));
}

static struct fs_error *adopt_alerts(struct fs_store *base, const struct fs_strings *channels,
				     size_t *ret_count)
{
	return WRITING(base, fs_sqlite_adopt_alerts(db, channels, ret_count));
}

static struct fs_error *add_token(struct fs_store *base, const uint8_t *digest, unsigned role,
				  const char *name)
{
	const struct fs_value *row = FS_VALUES(FS_BLOB(digest, FS_TOKEN_DIGEST_SIZE), FS_INT(role),
					       FS_TEXT(name), FS_INT(fs_clock_wall()));
	return WRITING(base, fs_db_run(db, "INSERT OR IGNORE INTO tokens VALUES (?, ?, ?, ?)", row));
}

static struct fs_error *find_token(struct fs_store *base, const uint8_t *digest, unsigned *ret_role)
{
	int64_t role = 0;
	const struct fs_value *key = FS_VALUES(FS_BLOB(digest, FS_TOKEN_DIGEST_SIZE));
	FS_TRY(READING(base, 0, fs_db_integer(db, "SELECT role FROM tokens WHERE digest = ?", key, &role)));
	*ret_role = (unsigned)role;
	return NULL;
}

const struct fs_store_ops fs_sqlite_store = {
	.name = "sqlite",
	.open = open_store,
	.close = close_store,
	.put = put,
	.maintain = maintain,
	.list_hosts = list_hosts,
	.list_sources = list_sources,
	.merge_profiles = merge_profiles,
	.list_signatures = list_signatures,
	.get_occurrence = get_occurrence,
	.next_alert = next_alert,
	.record_attempt = record_attempt,
	.adopt_alerts = adopt_alerts,
	.add_token = add_token,
	.find_token = find_token,
};
