/* The queries that need both databases. PostgreSQL turns the filter's terms into sources for ClickHouse. */
#include "aggregator/store/cluster/cluster.h"
#include "common/base/log.h"

#define MARK_RECALLED "throws.recalled"

static void fs_cleanup_chosen(struct fs_chosen_sources *chosen)
{
	fs_array_fini(&chosen->list);
}

/* Many sources have one workload, and one host's follow one another. */
static struct fs_error *read_source(const struct fs_rows *rows, struct fs_map *workloads,
				    struct fs_arena *arena, struct fs_chosen_source *source)
{
	int64_t host_id = fs_rows_integer(rows, 1), workload_id = fs_rows_integer(rows, 4);
	if (!source->host || host_id != source->host_id) {
		Fs__Host *host = NULL;
		FS_TRY(fs_sql_read_host(rows, 2, arena, &host));
		*source = (struct fs_chosen_source){ .host_id = host_id, .host = host };
	}
	Fs__Workload **workload =
		fs_map_put(workloads, &workload_id, sizeof workload_id, sizeof(void *), NULL);
	FS_NEED(workload);
	if (!*workload)
		FS_TRY(fs_rows_message(rows, 5, arena, &fs__workload__descriptor, workload));
	source->id = fs_rows_integer(rows, 0);
	source->workload = *workload;
	return NULL;
}

#define SOURCES_WHERE(condition)                                                                             \
	"SELECT sources.id, host, name, machine_id, workload, message FROM sources"                          \
	" JOIN hosts ON hosts.id = host JOIN workloads ON workloads.id = workload"                           \
	" WHERE " condition " ORDER BY host, sources.id"

/* Thinning may widen the range by up to a day. */
static struct fs_error *choose_sources(struct fs_db *db, const struct fs_filter *filter, bool with_throws,
				       struct fs_arena *arena, struct fs_chosen_sources *out)
{
	FS_AUTO(map) struct fs_map workloads = { 0 };
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_scan(db,
			   with_throws ? SOURCES_WHERE("last_throw > 0 AND last_throw + ?3 >= ?1")
				       : SOURCES_WHERE("sources.id IN (SELECT source FROM series WHERE "
						       "last_time + ?3 >= ?1 AND first_time - ?3 < ?2)"),
			   FS_VALUES(FS_INT(filter->since), FS_INT(filter->until), FS_INT(FS_DAY)));
	struct fs_chosen_source source = { 0 };
	out->is_all = true;
	while (fs_rows_next(&rows)) {
		FS_TRY(read_source(&rows, &workloads, arena, &source));
		bool matches = fs_filter_matches(filter->terms, source.host->name, source.workload);
		out->is_all &= matches;
		FS_NEED(!matches || fs_array_push(&out->list, source));
	}
	return fs_rows_check(&rows);
}

static struct fs_error *add_removals(struct fs_store *store, struct fs_thinning *thinning)
{
	static const char *const names[] = { FS_MARK_PROFILES, FS_MARK_DEATHS, FS_MARK_ALERTS };
	int64_t marks[FS_COUNT(names)] = { 0 };
	FS_TRY(FS_CLUSTER(store)->marks.get(store, names, FS_COUNT(names), marks));
	thinning->profiles_removed = FS_MAX(thinning->profiles_removed, marks[0]);
	thinning->deaths_removed = marks[1];
	thinning->alerts_removed = marks[2];
	return NULL;
}

struct fs_error *fs_cluster_get_thinning(struct fs_store *store, const struct fs_filter *filter,
					 struct fs_thinning *ret)
{
	return fs_clickhouse_get_thinning(FS_CLUSTER(store)->clickhouse, filter, ret)
		       ?: add_removals(store, ret);
}

static struct fs_error *merge(struct fs_store *store, const struct fs_filter *filter, bool with_depths,
			      const struct fs_slicing *slicing, struct fs_arena *arena,
			      struct fs_merged_profile *out)
{
	FS_AUTO(chosen) struct fs_chosen_sources chosen = { 0 };
	FS_TRY(fs_cluster_need_clickhouse(FS_CLUSTER(store)));
	FS_TRY(FS_SQL_READING(store, filter->deadline, choose_sources(db, filter, false, arena, &chosen)));
	FS_TRY(fs_clickhouse_merge_profiles(FS_CLUSTER(store)->clickhouse, filter, &chosen, with_depths,
					    slicing, arena, out));
	return add_removals(store, &out->thinning);
}

struct fs_error *fs_cluster_merge_profiles(struct fs_store *store, const struct fs_filter *filter,
					   struct fs_arena *arena, struct fs_merged_profile *out)
{
	return merge(store, filter, false, NULL, arena, out);
}

struct fs_error *fs_cluster_slice_profiles(struct fs_store *store, const struct fs_filter *filter,
					   const struct fs_slicing *slicing, struct fs_arena *arena,
					   struct fs_merged_profile *out)
{
	return merge(store, filter, false, slicing, arena, out);
}

struct fs_error *fs_cluster_sum_profiles(struct fs_store *store, const struct fs_filter *filter,
					 const struct fs_slicing *steps, fs_sums_visitor *visit,
					 void *context, struct fs_arena *arena, struct fs_summed_profile *out)
{
	FS_AUTO(chosen) struct fs_chosen_sources chosen = { 0 };
	FS_TRY(fs_cluster_need_clickhouse(FS_CLUSTER(store)));
	FS_TRY(FS_SQL_READING(store, filter->deadline, choose_sources(db, filter, false, arena, &chosen)));
	FS_TRY(fs_clickhouse_sum_profiles(FS_CLUSTER(store)->clickhouse, filter, &chosen, steps, visit,
					  context, out));
	return add_removals(store, &out->totals.thinning);
}

struct fs_error *fs_cluster_merge_depths(struct fs_store *store, const struct fs_filter *filter,
					 struct fs_arena *arena, struct fs_merged_profile *out)
{
	return merge(store, filter, true, NULL, arena, out);
}

struct fs_error *fs_cluster_list_throws(struct fs_store *store, const struct fs_filter *filter,
					struct fs_arena *arena, struct fs_throw_records *out)
{
	FS_AUTO(chosen) struct fs_chosen_sources chosen = { 0 };
	FS_TRY(fs_cluster_need_clickhouse(FS_CLUSTER(store)));
	FS_TRY(FS_SQL_READING(store, filter->deadline, choose_sources(db, filter, true, arena, &chosen)));
	FS_TRY(fs_clickhouse_list_throws(FS_CLUSTER(store)->clickhouse, filter, &chosen, arena, out));
	return add_removals(store, &out->thinning);
}

struct fs_error *fs_cluster_visit_frames(struct fs_store *store, fs_frame_visitor *visit, void *context)
{
	return fs_cluster_need_clickhouse(FS_CLUSTER(store))
		       ?: fs_clickhouse_visit_frames(FS_CLUSTER(store)->clickhouse, visit, context);
}

struct fs_error *fs_cluster_find_next_profile(struct fs_store *store, int64_t source, int64_t time,
					      int64_t *ret)
{
	return fs_cluster_need_clickhouse(FS_CLUSTER(store))
		       ?: fs_clickhouse_next_profile(FS_CLUSTER(store)->clickhouse, source, time, ret);
}

struct recollection {
	fs_throw_identifier *identify;
	const void *context;
	struct fs_buffer fingerprints;
};

static void fs_cleanup_recollection(struct recollection *recollection)
{
	fs_buffer_fini(&recollection->fingerprints);
}

static struct fs_error *recall_site(void *context, const struct fs_throw_site *site)
{
	struct recollection *recollection = context;
	struct fs_hash fingerprint;
	FS_TRY(recollection->identify(recollection->context, site, &fingerprint));
	fs_buffer_append(&recollection->fingerprints, &fingerprint, sizeof fingerprint);
	return fs_buffer_check(&recollection->fingerprints);
}

static struct fs_error *learn_all(struct fs_db *db, const struct fs_buffer *fingerprints)
{
	return fs_db_run(db,
			 "INSERT INTO known_throws SELECT substr(?1, place, ?2::int4)"
			 " FROM generate_series(1, length(?1), ?2::int4) AS place ON CONFLICT DO NOTHING",
			 FS_VALUES(FS_BLOB(fingerprints->data, fingerprints->size),
				   FS_INT(sizeof(struct fs_hash))))
		       ?: fs_sql_raise_mark(db, MARK_RECALLED, 1);
}

/* What is known stays so, for all aggregators. So one can start without ClickHouse if any has recalled
 * before. */
struct fs_error *fs_cluster_recall_throws(struct fs_store *store, fs_throw_identifier *identify,
					  const void *context)
{
	FS_AUTO(recollection) struct recollection recollection = { identify, context, { 0 } };
	FS_AUTO(error)
	struct fs_error *error = fs_cluster_need_clickhouse(FS_CLUSTER(store))
					 ?: fs_clickhouse_visit_sites(FS_CLUSTER(store)->clickhouse,
								      recall_site, &recollection);
	if (!error)
		return FS_SQL_WRITING(store, FS_WRITE_COMMON, learn_all(db, &recollection.fingerprints));
	int64_t was_recalled = 0;
	if (error->code == FS_UNAVAILABLE)
		FS_TRY(FS_SQL_GLANCING(store, fs_sql_get_mark(db, MARK_RECALLED, &was_recalled)));
	if (was_recalled)
		fs_log_failure(
			FS_LOG_WARNING, "throws_not_recalled",
			fs_error_wrap(fs_take(error),
				      "an old exception may alert as new if rules or symbols have changed"));
	return fs_take(error);
}
