/* Connections and transactions. One connection writes; each reader has its own, and a snapshot of its own. */
#include "aggregator/store/sqlite/sqlite_store.h"

#include "aggregator/store/sqlite/sweep.h"
#include "aggregator/store/sqlite/writer.h"

struct sqlite_store {
	struct fs_store base;
	char *path;
	pthread_mutex_t readers_mutex;
	pthread_mutex_t upkeep_mutex; /* keeps retention from the rows of a roll-up that is being summed */
	struct fs_writer writer;
	struct fs_sweep sweep; /* under the writer's mutex */
	FS_ARRAY(struct fs_db *) idle_readers;
};

/* Evaluates `work`, which may use `db`, in a write transaction, and gives its error or the commit's. */
#define WRITING(base, work)                                                                                  \
	({                                                                                                   \
		struct sqlite_store *store = (struct sqlite_store *)(base);                                  \
		FS_LOCK(&store->writer.mutex);                                                               \
		struct fs_db *db = store->writer.db;                                                         \
		fs_db_finish(db, fs_db_begin(db, "BEGIN IMMEDIATE") ?: (work));                              \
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
	return fs_db_begin(*ret, "BEGIN");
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
	fs_sweep_fini(&store->sweep);
	fs_writer_close(&store->writer);
	free(store->path);
	free(store);
}

static struct fs_error *open_store(const char *data_dir, struct fs_store **ret)
{
	struct sqlite_store *store = calloc(1, sizeof *store);
	FS_NEED(store);
	store->base.ops = &fs_sqlite_store;
	FS_AUTO(store) struct fs_store *base = &store->base;
	pthread_mutex_init(&store->readers_mutex, NULL);
	pthread_mutex_init(&store->upkeep_mutex, NULL);
	char *path = NULL;
	FS_NEED(asprintf(&path, "%s/" FS_SQLITE_FILE, data_dir) >= 0);
	store->path = path;
	struct fs_error *error = fs_writer_open(&store->writer, path);
	if (error)
		return fs_error_wrap(error, "open %s", path);
	fs_db_keep_log_files(store->writer.db);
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
	return READING(base, 0, fs_sqlite_sum_rollups(db, now, out));
}

static struct fs_error *put_rollups(struct fs_store *base, struct fs_rollups *rollups)
{
	return rollups->span ? WRITING(base, fs_sqlite_put_rollups(db, rollups)) : NULL;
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
	FS_LOCK(&store->writer.mutex);
	FS_TRY(fs_sweep_connect(&store->sweep, store->path));
	fs_writer_watch(&store->writer, store->sweep.db);
	return fs_sqlite_expire(&store->sweep, retention, now, ret);
}

static struct fs_error *get_thinning(struct fs_store *base, const struct fs_filter *filter,
				     struct fs_thinning *ret)
{
	return READING(base, 0, fs_sqlite_get_thinning(db, filter, ret));
}

static struct fs_error *list_hosts(struct fs_store *base, struct fs_arena *arena, fs_host_records *out)
{
	return READING(base, 0, fs_sqlite_list_hosts(db, arena, out));
}

static struct fs_error *raise_silences(struct fs_store *base, const struct fs_alerting *alerting,
				       fs_agent_records *agents, int64_t now)
{
	return WRITING(base, fs_sqlite_raise_silences(db, alerting, agents, now));
}

static struct fs_error *forget_hosts(struct fs_store *base, const Fs__Host *const *hosts, size_t count,
				     const char *reason, int64_t now, size_t *ret_closed)
{
	return WRITING(base, fs_sqlite_forget_hosts(db, hosts, count, reason, now, ret_closed));
}

static struct fs_error *list_sources(struct fs_store *base, struct fs_arena *arena, fs_sources *out)
{
	return READING(base, 0, fs_sqlite_list_sources(db, arena, out));
}

static struct fs_error *merge_profiles(struct fs_store *base, const struct fs_filter *filter,
				       struct fs_arena *arena, struct fs_merged_profile *out)
{
	return READING(base, filter->deadline, fs_sqlite_merge_profiles(db, filter, false, NULL, arena, out));
}

static struct fs_error *slice_profiles(struct fs_store *base, const struct fs_filter *filter,
				       const struct fs_slicing *slicing, struct fs_arena *arena,
				       struct fs_merged_profile *out)
{
	return READING(base, filter->deadline,
		       fs_sqlite_merge_profiles(db, filter, false, slicing, arena, out));
}

static struct fs_error *sum_profiles(struct fs_store *base, const struct fs_filter *filter,
				     const struct fs_slicing *steps, fs_sums_visitor *visit, void *context,
				     struct fs_arena *arena, struct fs_summed_profile *out)
{
	return READING(base, filter->deadline,
		       fs_sqlite_sum_profiles(db, filter, steps, visit, context, arena, out));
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

static struct fs_error *pick_occurrence(struct fs_store *base, const char *id, uint64_t number,
					struct fs_arena *arena, Fs__Occurrence **ret)
{
	return READING(base, 0, fs_sqlite_pick_occurrence(db, id, number, arena, ret));
}

static struct fs_error *list_deaths(struct fs_store *base, const struct fs_filter *filter, const char *id,
				    struct fs_arena *arena, struct fs_death_list *out)
{
	return READING(base, filter->deadline, fs_sqlite_list_deaths(db, filter, id, arena, out));
}

static struct fs_error *list_arrivals(struct fs_store *base, const struct fs_filter *filter,
				      uint64_t *position, struct fs_arena *arena, fs_arrivals *out)
{
	return READING(base, filter->deadline, fs_sqlite_list_arrivals(db, filter, position, arena, out));
}

static struct fs_error *get_last_minute(struct fs_store *base, uint64_t death_id, struct fs_arena *arena,
					Fs__LastMinute **ret, int64_t *ret_time)
{
	return READING(base, 0, fs_sqlite_get_last_minute(db, death_id, arena, ret, ret_time));
}

static struct fs_error *merge_depths(struct fs_store *base, const struct fs_filter *filter,
				     struct fs_arena *arena, struct fs_merged_profile *out)
{
	return READING(base, filter->deadline, fs_sqlite_merge_profiles(db, filter, true, NULL, arena, out));
}

static struct fs_error *list_throws(struct fs_store *base, const struct fs_filter *filter,
				    struct fs_arena *arena, struct fs_throw_records *out)
{
	return READING(base, filter->deadline, fs_sqlite_list_throws(db, filter, arena, out));
}

static struct fs_error *recall_throws(struct fs_store *base, fs_throw_identifier *identify,
				      const void *context)
{
	return WRITING(base, fs_sqlite_recall_throws(db, identify, context));
}

static struct fs_error *visit_footprints(struct fs_store *base, const struct fs_filter *filter,
					 struct fs_arena *arena, fs_footprint_visitor *visit, void *context)
{
	return READING(base, filter->deadline, fs_sqlite_visit_footprints(db, filter, arena, visit, context));
}

static struct fs_error *get_footprint(struct fs_store *base, const Fs__Occurrence *death,
				      struct fs_arena *arena, Fs__Footprint **ret, fs_curve *out)
{
	return READING(base, 0, fs_sqlite_get_footprint(db, death, arena, ret, out));
}

static struct fs_error *get_dossier(struct fs_store *base, const struct fs_filter *filter, const char *id,
				    struct fs_arena *arena, struct fs_dossier *out)
{
	return READING(base, filter->deadline, fs_sqlite_get_dossier(db, filter, id, arena, out));
}

static struct fs_error *change_signature(struct fs_store *base, const char *id, const Fs__Event *event,
					 size_t *ret_closed)
{
	return WRITING(base, fs_sqlite_change_signature(db, id, event, ret_closed));
}

static struct fs_error *get_rules(struct fs_store *base, struct fs_arena *arena, const char **ret)
{
	return READING(base, 0, fs_sqlite_get_rules(db, arena, ret));
}

static struct fs_error *visit_reports(struct fs_store *base, struct fs_report_choice choice,
				      fs_report_visitor *visit, void *context)
{
	return READING(base, 0, fs_sqlite_visit_reports(db, choice, visit, context));
}

static struct fs_error *visit_frames(struct fs_store *base, fs_frame_visitor *visit, void *context)
{
	return READING(base, 0, fs_sqlite_visit_frames(db, visit, context));
}

static struct fs_error *find_owner(struct fs_store *base, const struct fs_hash *fingerprint,
				   struct fs_arena *arena, const char **ret)
{
	return READING(base, 0, fs_sqlite_find_owner(db, fingerprint, arena, ret));
}

static struct fs_error *regroup(struct fs_store *base, const struct fs_regrouping *regrouping, int64_t now)
{
	return WRITING(base, fs_sqlite_regroup(db, regrouping, now));
}

static struct fs_error *set_baseline(struct fs_store *base, const Fs__Baseline *baseline)
{
	return WRITING(base, fs_sqlite_set_baseline(db, baseline));
}

static struct fs_error *list_baselines(struct fs_store *base, int64_t now, struct fs_arena *arena,
				       fs_baselines *out)
{
	return READING(base, 0, fs_sqlite_list_baselines(db, now, arena, out));
}

static struct fs_error *broadcast_alert(struct fs_store *base, const struct fs_alerting *alerting,
					const Fs__Alert *alert)
{
	return WRITING(base, fs_sqlite_broadcast_alert(db, alerting, alert));
}

static struct fs_error *list_alerts(struct fs_store *base, const struct fs_filter *filter,
				    struct fs_arena *arena, fs_alert_records *out)
{
	return READING(base, filter->deadline, fs_sqlite_list_alerts(db, filter, arena, out));
}

static struct fs_error *list_held(struct fs_store *base, const char *channel, int64_t now,
				  struct fs_arena *arena, fs_pending_alerts *out, int64_t *ret_due)
{
	return READING(base, 0, fs_sqlite_list_held(db, channel, now, arena, out, ret_due));
}

static struct fs_error *put_digest(struct fs_store *base, const char *channel, const fs_digest_parts *parts)
{
	return WRITING(base, fs_sqlite_put_digest(db, channel, parts));
}

static struct fs_error *list_open(struct fs_store *base, const char *channel, struct fs_arena *arena,
				  fs_pending_alerts *out)
{
	return READING(base, 0, fs_sqlite_list_open(db, channel, arena, out));
}

static struct fs_error *next_alert(struct fs_store *base, const char *channel, int64_t now,
				   struct fs_arena *arena, struct fs_pending_alert *ret, int64_t *ret_due)
{
	return READING(base, 0, fs_sqlite_next_alert(db, channel, now, arena, ret, ret_due));
}

static struct fs_error *measure_backlog(struct fs_store *base, const char *channel, int64_t now,
					struct fs_backlog *ret)
{
	return READING(base, 0, fs_sqlite_measure_backlog(db, channel, now, ret));
}

static struct fs_error *hasten_alerts(struct fs_store *base, const char *channel, int64_t raised_after,
				      int64_t now)
{
	return WRITING(base, fs_sqlite_hasten_alerts(db, channel, raised_after, now));
}

static struct fs_error *record_attempt(struct fs_store *base, const char *alert_id,
				       const struct fs_alert_attempt *attempt)
{
	return WRITING(base, fs_sqlite_record_attempt(db, alert_id, attempt));
}

static struct fs_error *adopt_alerts(struct fs_store *base, const struct fs_alerting *alerting,
				     size_t *ret_count)
{
	return WRITING(base, fs_sqlite_adopt_alerts(db, alerting, ret_count));
}

static struct fs_error *add_token(struct fs_store *base, const struct fs_token_record *token)
{
	return WRITING(base, fs_sqlite_add_token(db, token));
}

static struct fs_error *list_tokens(struct fs_store *base, const uint8_t *prefix, size_t size,
				    struct fs_arena *arena, fs_token_records *out)
{
	return READING(base, 0, fs_sqlite_list_tokens(db, prefix, size, arena, out));
}

static struct fs_error *revoke_token(struct fs_store *base, const uint8_t *digest, int64_t now,
				     unsigned kept_role)
{
	return WRITING(base, fs_sqlite_revoke_token(db, digest, now, kept_role));
}

const struct fs_store_ops fs_sqlite_store = {
	.name = "sqlite",
	.open = open_store,
	.close = close_store,
	.put = put,
	.maintain = maintain,
	.expire = expire,
	.get_thinning = get_thinning,
	.backup = fs_sqlite_backup,
	.owns_file = fs_sqlite_owns_file,
	.list_hosts = list_hosts,
	.raise_silences = raise_silences,
	.forget_hosts = forget_hosts,
	.list_sources = list_sources,
	.merge_profiles = merge_profiles,
	.slice_profiles = slice_profiles,
	.sum_profiles = sum_profiles,
	.list_signatures = list_signatures,
	.get_occurrence = get_occurrence,
	.pick_occurrence = pick_occurrence,
	.list_deaths = list_deaths,
	.list_arrivals = list_arrivals,
	.get_last_minute = get_last_minute,
	.merge_depths = merge_depths,
	.list_throws = list_throws,
	.recall_throws = recall_throws,
	.visit_footprints = visit_footprints,
	.get_footprint = get_footprint,
	.get_dossier = get_dossier,
	.change_signature = change_signature,
	.get_rules = get_rules,
	.visit_reports = visit_reports,
	.visit_frames = visit_frames,
	.find_owner = find_owner,
	.regroup = regroup,
	.set_baseline = set_baseline,
	.list_baselines = list_baselines,
	.broadcast_alert = broadcast_alert,
	.list_alerts = list_alerts,
	.list_held = list_held,
	.put_digest = put_digest,
	.list_open = list_open,
	.next_alert = next_alert,
	.measure_backlog = measure_backlog,
	.hasten_alerts = hasten_alerts,
	.record_attempt = record_attempt,
	.adopt_alerts = adopt_alerts,
	.add_token = add_token,
	.list_tokens = list_tokens,
	.revoke_token = revoke_token,
};
