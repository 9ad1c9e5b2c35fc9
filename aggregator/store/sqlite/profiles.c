#include "aggregator/store/sqlite/positions.h"
#include "aggregator/store/sqlite/series.h"
#include "proto/labels.h"

struct fs_error *fs_sqlite_put_profile(const struct fs_arrival *arrival, int64_t source,
				       const Fs__Profile *profile, const int64_t *stack_ids)
{
	struct fs_db *db = arrival->db;
	int64_t series = 0, time = arrival->delivery->time;
	FS_TRY(fs_db_intern(db, "SELECT id FROM series WHERE source = ? AND period = ? AND sampler = ?",
			    "INSERT INTO series (source, period, sampler, first_time, last_time) VALUES (?1, "
			    "?2, ?3, ?4, ?4)",
			    FS_VALUES(FS_INT(source), FS_INT(profile->period_ns), FS_TEXT(profile->sampler),
				      FS_INT(time)),
			    &series));
	FS_TRY(fs_db_run(db,
			 "UPDATE series SET first_time = min(first_time, ?1), last_time = max(last_time, ?1) "
			 "WHERE id = ?2",
			 FS_VALUES(FS_INT(time), FS_INT(series))));

	int64_t threads[FS_PROFILE_THREADS_MAX] = { 0 };
	bool replaced[FS_PROFILE_THREADS_MAX] = { 0 };
	for (size_t i = 0; i < profile->n_thread_names; i++)
		FS_TRY(fs_sql_intern_thread(arrival, source, profile->thread_names[i], &threads[i],
					    &replaced[i]));
	for (size_t i = 0; i < profile->n_threads; i++)
		arrival->limited[FS_QUOTA_THREAD_NAMES] +=
			replaced[profile->threads[i]] ? profile->counts[i] : 0;
	FS_AUTO(counts)
	struct fs_counts counts = { .lost = profile->lost, .unsampled_ns = profile->unsampled_ns };
	uint64_t *repeats = profile->repeats;
	for (size_t i = 0; i < profile->n_stacks; i++, repeats += 1 + *repeats)
		FS_NEED(fs_array_push(
			&counts.rows,
			(struct fs_count){
				(uint64_t)stack_ids[profile->stacks[i]], profile->counts[i], repeats + 1,
				*repeats, profile->n_threads ? (uint64_t)threads[profile->threads[i]] : 0 }));
	return fs_sqlite_put_counts(db, series, time, &counts);
}

struct merger {
	struct fs_long_read read;
	struct fs_positions positions; /* in `out`, plus one */
	struct fs_arena *arena;
	struct fs_merged_profile *out;
	struct fs_map frames, threads;
	int64_t host; /* whose series are being read */
	const struct fs_slicing *slicing;
	FS_ARRAY(struct fs_slice_row) rows;
};

static void fs_cleanup_merger(struct merger *merger)
{
	fs_map_fini(&merger->frames);
	fs_map_fini(&merger->threads);
	fs_positions_fini(&merger->positions);
	fs_array_fini(&merger->rows);
}

static struct fs_error *merge_row(struct merger *merger, const struct fs_count *row, uint64_t period)
{
	struct fs_merged_profile *out = merger->out;
	struct fs_error *error =
		row->stack < merger->positions.count
			? NULL
			: fs_positions_reach(&merger->positions, merger->read.db, row->stack);
	if (error)
		return fs_db_damaged(error);
	uint32_t *position = &merger->positions.of_stack[row->stack];
	if (!*position) {
		struct fs_sampled_stack added = { 0 };
		FS_TRY(fs_long_read_go_on(&merger->read));
		FS_TRY(fs_sqlite_read_stack(merger->read.db, row->stack, &merger->frames, merger->arena,
					    &added.stack));
		FS_NEED(fs_array_push(&out->stacks, added));
		*position = (uint32_t)out->stacks.count;
	}
	struct fs_sampled_stack *merged = &out->stacks.items[*position - 1];
	for (size_t i = 0; i < FS_MIN(row->repeat_count, merged->stack.fold_count); i++)
		merged->stack.folds[i].repeat = FS_MAX(merged->stack.folds[i].repeat, row->repeats[i]);
	FS_NEED(fs_merged_profile_add(out, *position - 1, row->samples, period));
	return NULL;
}

/* `slice` has all but its rows and its host's number. */
static struct fs_error *merge_step(struct merger *merger, int64_t series, int64_t host, int64_t since,
				   int64_t until, struct fs_profile_slice slice)
{
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	FS_AUTO(counts) struct fs_counts counts = { 0 };
	FS_TRY(fs_long_read_go_on(&merger->read));
	FS_TRY(fs_sqlite_read_counts(merger->read.db, series, since, until, &scratch, &counts));
	struct fs_merged_profile *out = merger->out;
	out->lost += counts.lost;
	out->unsampled_ns = (int64_t)((uint64_t)out->unsampled_ns + (uint64_t)counts.unsampled_ns);
	if (counts.rows.count && host != merger->host) {
		merger->host = host;
		out->host_count++;
	}
	size_t known = out->stacks.count;
	merger->rows.count = 0;
	const char *thread = "";
	FS_ARRAY_EACH(row, &counts.rows) {
		FS_TRY(merge_row(merger, row, slice.period));
		out->by_ptrace += slice.by_ptrace ? row->samples : 0;
		if (merger->slicing && (row == counts.rows.items || row->thread != row[-1].thread))
			FS_TRY(fs_sql_read_thread(merger->read.db, row->thread, &merger->threads,
						  merger->arena, &thread));
		FS_NEED(!merger->slicing ||
			fs_array_push(&merger->rows,
				      (struct fs_slice_row){ merger->positions.of_stack[row->stack] - 1,
							     row->samples, thread }));
	}
	slice.host_number = out->host_count - 1;
	slice.rows = merger->rows.items;
	slice.row_count = merger->rows.count;
	if (!merger->slicing || !slice.row_count)
		return NULL;
	/* A visit has most to do for new stacks, which patterns can make very slow. */
	FS_TRY(out->stacks.count > known ? fs_long_read_rest(&merger->read) : NULL);
	return merger->slicing->visit(merger->slicing->context, &slice);
}

static struct fs_error *merge_series(struct merger *merger, const struct fs_series *series)
{
	const struct fs_slicing *slicing = merger->slicing;
	for (struct fs_profile_slice slice = series->slice; slice.step < (slicing ? slicing->count : 1);
	     slice.step++) {
		int64_t since = 0, until = 0;
		if (fs_series_bound_step(series, &merger->out->thinning, slicing, slice.step, &since, &until))
			FS_TRY(merge_step(merger, series->id, series->host, since, until, slice));
	}
	return NULL;
}

static struct fs_error *merge_depths(struct merger *merger, int64_t source)
{
	const struct fs_thinning *range = &merger->out->thinning;
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(merger->read.db,
			    "SELECT stack, used, size FROM depths"
			    " WHERE source = ?1 AND end > ?2 AND last_time >= ?2 AND first_time < ?3",
			    FS_VALUES(FS_INT(source), FS_INT(range->since), FS_INT(range->until)));
	while (fs_rows_next(&rows)) {
		uint64_t id = (uint64_t)fs_rows_integer(&rows, 0), used = (uint64_t)fs_rows_integer(&rows, 1),
			 size = (uint64_t)fs_rows_integer(&rows, 2);
		if (id >= merger->positions.count || !merger->positions.of_stack[id])
			continue;
		struct fs_sampled_stack *merged =
			&merger->out->stacks.items[merger->positions.of_stack[id] - 1];
		if (fs_stack_percent(used, size) >=
		    fs_stack_percent(merged->stack_used, merged->stack_size)) {
			merged->stack_used = used;
			merged->stack_size = size;
		}
	}
	return fs_rows_check(&rows);
}

static struct fs_error *merge_all(struct merger *merger, const fs_series_list *chosen, bool with_depths)
{
	FS_ARRAY_EACH(series, chosen) {
		FS_TRY(merge_series(merger, series));
		if (with_depths)
			FS_TRY(merge_depths(merger, series->source));
	}
	return NULL;
}

struct fs_error *fs_sqlite_merge_profiles(struct fs_db *db, const struct fs_filter *filter, bool with_depths,
					  const struct fs_slicing *slicing, struct fs_arena *arena,
					  struct fs_merged_profile *out)
{
	FS_AUTO(merger)
	struct merger merger = { .read.db = db, .arena = arena, .out = out, .slicing = slicing };
	FS_AUTO(array) fs_series_list chosen = { 0 };
	FS_TRY(fs_sqlite_choose_series(&merger.read, filter, slicing, arena, &out->thinning, &chosen));
	return fs_long_read_confirm(&merger.read, filter, &out->thinning,
				    merge_all(&merger, &chosen, with_depths));
}

struct fs_error *fs_sqlite_next_profile(struct fs_db *db, int64_t source, int64_t time, int64_t *ret)
{
	return fs_db_integer(
		db,
		"SELECT min((SELECT min(time) FROM samples WHERE series = series.id AND time >= ?))"
		" FROM series WHERE source = ?",
		FS_VALUES(FS_INT(time), FS_INT(source)), ret);
}
