/*
 * The shards sum up each series, step by step. Its sources are asked for in pages, in the order of their
 * hosts, so that no server holds the whole answer.
 */
#include "aggregator/store/cluster/clickhouse/internal.h"
#include "common/base/meter.h"

#define PAGE_BYTES (24 * FS_MIB)

enum {
	FIRST_PAGE = 64 /* sources */
};

/* One thread's samples in one step of one series. It borrows from the answer. */
struct row {
	const struct fs_chosen_source *source;
	uint64_t period, step, lost, unsampled;
	int64_t first, last;
	struct fs_ch_slice sampler, thread, stacks, counts, fold_keys, repeats;
};

struct merger {
	struct fs_ch_library library;
	const struct fs_slicing *slicing;
	struct fs_merged_profile *out;
	struct fs_map positions; /* by a stack's ID: its place in `out` */
	struct fs_map folds;	 /* by a key of `fold_keys`: its fold */
	struct fs_map threads;
	int64_t host; /* whose series are being read */
	FS_ARRAY(struct row) rows;
	FS_ARRAY(uint32_t) placed; /* the position of each stack of each of those, in the answer's order */
	FS_ARRAY(struct fs_slice_row) slice_rows;
	struct fs_buffer answer;
};

static void fs_cleanup_merger(struct merger *merger)
{
	fs_cleanup_ch_library(&merger->library);
	fs_map_fini(&merger->positions);
	fs_map_fini(&merger->folds);
	fs_map_fini(&merger->threads);
	fs_array_fini(&merger->rows);
	fs_array_fini(&merger->placed);
	fs_array_fini(&merger->slice_rows);
	fs_buffer_fini(&merger->answer);
}

static struct fs_error *write_statement(const struct fs_ch_plan *plan, const struct fs_slicing *slicing,
					struct fs_buffer *sql)
{
	FS_AUTO(buffer) struct fs_buffer columns = { 0 };
	fs_buffer_printf(
		&columns,
		"source, period, %s AS step, sum(lost), sum(unsampled), min(first_time), max(last_time),"
		" sampler, name, sumMap(stacks, counts), groupArrayArray(peak_keys), groupArrayArray(peaks)",
		fs_ch_step(slicing).text);
	FS_TRY(fs_buffer_check(&columns));
	return fs_ch_put_select(
		sql, plan,
		&(struct fs_ch_select){ .kind = FS_CH_SAMPLES,
					.columns = fs_buffer_text(&columns),
					.rest = "GROUP BY source, period, sampler, step, name" });
}

static struct fs_error *read_rows(struct merger *merger, const struct fs_map *sources)
{
	struct fs_reader rows = fs_ch_read(&merger->answer);
	merger->rows.count = 0;
	while (fs_reader_left(&rows)) {
		struct row row = { .source = fs_ch_get_source(&rows, sources) };
		row.period = fs_reader_u64(&rows);
		row.step = fs_reader_u64(&rows);
		row.lost = fs_reader_u64(&rows);
		row.unsampled = fs_reader_u64(&rows);
		row.first = (int64_t)fs_reader_u64(&rows);
		row.last = (int64_t)fs_reader_u64(&rows);
		row.sampler = fs_ch_get_bytes(&rows);
		row.thread = fs_ch_get_bytes(&rows);
		row.stacks = fs_ch_get_array(&rows);
		row.counts = fs_ch_get_array(&rows);
		row.fold_keys = fs_ch_get_array(&rows);
		row.repeats = fs_ch_get_array(&rows);
		rows.failed |= row.stacks.count != row.counts.count ||
			       row.fold_keys.count != row.repeats.count ||
			       row.step >= (merger->slicing ? merger->slicing->count : 1);
		FS_NEED(fs_meter_take_row() && fs_array_push(&merger->rows, row));
	}
	return fs_ch_check_read(&rows);
}

static int compare_texts(struct fs_ch_slice a, struct fs_ch_slice b)
{
	return FS_COMPARE(a.count, b.count) ?: memcmp(a.data, b.data, a.count);
}

static int compare_series(const struct row *a, const struct row *b)
{
	return FS_COMPARE(a->source, b->source) ?: FS_COMPARE(a->period, b->period) ?: compare_texts(a->sampler, b->sampler);
}

static int compare_rows(const void *a, const void *b)
{
	const struct row *left = a, *right = b;
	return compare_series(left, right) ?: FS_COMPARE(left->step, right->step) ?: compare_texts(left->thread, right->thread);
}

static struct fs_error *add_stacks(struct merger *merger, const fs_ch_numbers *ids)
{
	FS_AUTO(array) FS_ARRAY(struct fs_stack) stacks = { 0 };
	FS_NEED(fs_array_reserve(&stacks, ids->count));
	FS_TRY(fs_ch_load_sampled_stacks(&merger->library, ids, stacks.items));
	for (size_t i = 0; i < ids->count; i++) {
		FS_NEED(fs_array_push(&merger->out->stacks,
				      (struct fs_sampled_stack){ .stack = stacks.items[i] }));
		for (size_t fold = 0; fold < stacks.items[i].fold_count; fold++) {
			uint64_t key = ids->items[i] + fold;
			uint32_t *position =
				fs_map_put(&merger->folds, &key, sizeof key, 2 * sizeof *position, NULL);
			FS_NEED(position);
			position[0] = (uint32_t)merger->out->stacks.count - 1;
			position[1] = (uint32_t)fold;
		}
	}
	return NULL;
}

static struct fs_error *place_stacks(struct merger *merger)
{
	FS_AUTO(array) fs_ch_numbers new_ids = { 0 };
	merger->placed.count = 0;
	FS_ARRAY_EACH(row, &merger->rows) {
		for (size_t i = 0; i < row->stacks.count; i++) {
			uint64_t id = fs_ch_item(row->stacks, i);
			bool is_new = false;
			uint32_t *position =
				fs_map_put(&merger->positions, &id, sizeof id, sizeof *position, &is_new);
			FS_NEED(position && (!is_new || fs_array_push(&new_ids, id)));
			if (is_new)
				*position = (uint32_t)fs_map_count(&merger->positions) - 1;
			FS_NEED(fs_array_push(&merger->placed, *position));
		}
	}
	return add_stacks(merger, &new_ids);
}

static void merge_repeats(struct merger *merger, const struct row *row)
{
	for (size_t i = 0; i < row->fold_keys.count; i++) {
		uint64_t key = fs_ch_item(row->fold_keys, i);
		const uint32_t *position = fs_map_get(&merger->folds, &key, sizeof key);
		if (!position)
			continue;
		struct fs_fold *fold = &merger->out->stacks.items[position[0]].stack.folds[position[1]];
		fold->repeat = FS_MAX(fold->repeat, fs_ch_item(row->repeats, i));
	}
}

/* Moves *placed past the row's stacks. */
static struct fs_error *merge_row(struct merger *merger, const struct row *row, bool by_ptrace,
				  size_t *placed)
{
	struct fs_merged_profile *out = merger->out;
	out->lost += row->lost;
	out->unsampled_ns = (int64_t)((uint64_t)out->unsampled_ns + row->unsampled);
	if (row->stacks.count && row->source->host_id != merger->host) {
		merger->host = row->source->host_id;
		out->host_count++;
	}
	const char **thread =
		fs_map_put(&merger->threads, row->thread.data, row->thread.count, sizeof *thread, NULL);
	FS_NEED(thread && (*thread || (*thread = fs_arena_copy(merger->library.arena, row->thread.data,
							       row->thread.count))));
	for (size_t i = 0; i < row->stacks.count; i++) {
		struct fs_slice_row sampled = { merger->placed.items[(*placed)++], fs_ch_item(row->counts, i),
						*thread };
		FS_NEED(fs_merged_profile_add(out, sampled.stack, sampled.samples, row->period));
		FS_NEED(!merger->slicing || fs_array_push(&merger->slice_rows, sampled));
		out->by_ptrace += by_ptrace ? sampled.samples : 0;
	}
	merge_repeats(merger, row);
	return NULL;
}

static struct fs_error *merge_series(struct merger *merger, const struct row *first, const struct row *end,
				     size_t *placed)
{
	const struct fs_ch_slice ptrace = { (const uint8_t *)"ptrace", strlen("ptrace") };
	struct fs_profile_slice slice = { .host = first->source->host,
					  .workload = first->source->workload,
					  .first = FS_NEVER,
					  .period = first->period,
					  .by_ptrace = compare_texts(first->sampler, ptrace) == 0 };
	for (const struct row *row = first; row < end; row++) {
		slice.first = FS_MIN(slice.first, row->first);
		slice.last = FS_MAX(slice.last, row->last);
	}
	for (const struct row *row = first; row < end; row++) {
		FS_TRY(merge_row(merger, row, slice.by_ptrace, placed));
		if ((row + 1 < end && row[1].step == row->step) || !merger->slice_rows.count)
			continue;
		slice.step = row->step;
		slice.host_number = merger->out->host_count - 1;
		slice.rows = merger->slice_rows.items;
		slice.row_count = merger->slice_rows.count;
		FS_TRY(merger->slicing->visit(merger->slicing->context, &slice));
		merger->slice_rows.count = 0;
	}
	return NULL;
}

static struct fs_error *merge_page(struct merger *merger, const char *sql,
				   const struct fs_chosen_source *sources, size_t count)
{
	FS_AUTO(map) struct fs_map by_id = { 0 };
	FS_AUTO(array) fs_ch_numbers ids = { 0 };
	FS_TRY(fs_ch_index_sources(sources, count, &ids, &by_id));
	FS_TRY(fs_ch_ask(&merger->library.clickhouse->servers, FS_CH_ALL_SHARDS,
			 (struct fs_ch_request){ .sql = sql,
						 .settings = FS_CH_UNMERGED,
						 .lists = { { "sources", &ids } },
						 .deadline = merger->library.range.deadline,
						 .answer = &merger->answer }));
	FS_TRY(read_rows(merger, &by_id));
	fs_array_sort(&merger->rows, compare_rows);
	FS_TRY(place_stacks(merger));
	const struct row *rows = merger->rows.items;
	for (size_t first = 0, end = 0, placed = 0; first < merger->rows.count; first = end) {
		while (end < merger->rows.count && compare_series(&rows[first], &rows[end]) == 0)
			end++;
		FS_TRY(merge_series(merger, rows + first, rows + end, &placed));
	}
	return NULL;
}

static struct fs_error *merge_depths(struct merger *merger, const struct fs_ch_plan *plan,
				     const struct fs_chosen_sources *sources)
{
	static const struct fs_ch_select deepest = {
		.kind = FS_CH_SAMPLES,
		.columns = "source, slot, stack, argMax(used, used / room) AS most_used,"
			   " argMax(room, used / room) AS its_room, max(used / room) AS share",
		.join = "ARRAY JOIN deep_stacks AS stack, deep_used AS used, deep_sizes AS room",
		.rest = "GROUP BY source, slot, stack",
		.only_batches = "ORDER BY share DESC, reinterpretAsString(stack) DESC LIMIT " FS_SPELL(
			FS_CH_DEPTHS_KEPT) " BY source, slot",
	};
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	FS_AUTO(map) struct fs_map by_id = { 0 };
	FS_AUTO(array) fs_ch_numbers ids = { 0 };
	fs_buffer_puts(&sql, "SELECT stack, argMax(most_used, share), argMax(its_room, share) FROM (");
	FS_TRY(fs_ch_put_select(&sql, plan, &deepest));
	fs_buffer_puts(&sql, ") GROUP BY stack");
	FS_TRY(fs_buffer_check(&sql)
		       ?: fs_ch_index_sources(sources->list.items, sources->list.count, &ids, &by_id));
	FS_TRY(fs_ch_ask(&merger->library.clickhouse->servers, FS_CH_ALL_SHARDS,
			 (struct fs_ch_request){ .sql = fs_buffer_text(&sql),
						 .lists = { { "sources", &ids } },
						 .deadline = merger->library.range.deadline,
						 .answer = &merger->answer }));
	struct fs_reader rows = fs_ch_read(&merger->answer);
	while (fs_reader_left(&rows)) {
		uint64_t id = fs_reader_u64(&rows), used = fs_reader_u64(&rows), size = fs_reader_u64(&rows);
		const uint32_t *position = fs_map_get(&merger->positions, &id, sizeof id);
		if (position) {
			merger->out->stacks.items[*position].stack_used = used;
			merger->out->stacks.items[*position].stack_size = size;
		}
	}
	return fs_ch_check_read(&rows);
}

struct fs_error *fs_clickhouse_merge_profiles(struct fs_clickhouse *clickhouse,
					      const struct fs_filter *filter,
					      const struct fs_chosen_sources *sources, bool with_depths,
					      const struct fs_slicing *slicing, struct fs_arena *arena,
					      struct fs_merged_profile *out)
{
	FS_AUTO(ch_reading) struct fs_ch_reading reading = { 0 };
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	FS_TRY(fs_ch_start_reading(clickhouse, filter, slicing, &out->thinning, &reading));
	FS_TRY(write_statement(&reading.plan, slicing, &sql));
	FS_AUTO(merger)
	struct merger merger = { .library = { clickhouse, FS_CH_ALL_SHARDS, *filter, .arena = arena },
				 .slicing = slicing,
				 .out = out };
	for (size_t done = 0, page = FIRST_PAGE; sql.size && done < sources->list.count;) {
		page = FS_MIN(page, sources->list.count - done);
		FS_TRY(merge_page(&merger, fs_buffer_text(&sql), sources->list.items + done, page));
		done += page;
		page = FS_MIN(page * PAGE_BYTES / (merger.answer.size + 1) + 1, 8 * page);
	}
	if (with_depths && out->stacks.count)
		FS_TRY(merge_depths(&merger, &reading.plan, sources));
	return fs_ch_progress_confirm(clickhouse->marks, &reading.progress);
}
