/* What all queries of counts share. */
#include <stdarg.h>
#include <stdio.h>

#include "aggregator/store/cluster/clickhouse/internal.h"

struct fs_error *fs_ch_find_first(struct fs_clickhouse *clickhouse, const char *table, int64_t *ret,
				  const char *condition, ...)
{
	char text[512];
	va_list arguments;
	va_start(arguments, condition);
	vsnprintf(text, sizeof text, condition, arguments);
	va_end(arguments);
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	FS_AUTO(buffer) struct fs_buffer answer = { 0 };
	fs_buffer_printf(&sql, "SELECT count(), min(time) FROM all_%s WHERE %s", table, text);
	FS_TRY(fs_buffer_check(&sql));
	FS_TRY(fs_ch_ask(&clickhouse->servers, FS_CH_ALL_SHARDS,
			 (struct fs_ch_request){ .sql = fs_buffer_text(&sql), .answer = &answer }));
	struct fs_reader row = fs_ch_read(&answer);
	*ret = fs_reader_left(&row) && fs_reader_u64(&row) ? (int64_t)fs_reader_u64(&row) : FS_NEVER;
	return fs_ch_check_read(&row);
}

/* A span is thinned if it has sums, and lies before the horizon of the tier below. */
static struct fs_error *find_thinning(struct fs_clickhouse *clickhouse, const struct fs_filter *filter,
				      struct fs_ch_reading *reading, struct fs_thinning *ret)
{
	FS_TRY(fs_ch_progress_read(clickhouse->marks, &reading->progress));
	const int64_t *horizons = reading->progress.horizons;
	*ret = (struct fs_thinning){ .since = filter->since,
				     .until = filter->until,
				     .profiles_removed = reading->progress.removed };
	int64_t since = FS_MAX(filter->since, horizons[FS_TIER_DAYS]);
	if (since >= FS_MIN(filter->until, horizons[FS_TIER_BATCHES]))
		return NULL;
	FS_AUTO(buffer) struct fs_buffer sql = { 0 };
	FS_AUTO(buffer) struct fs_buffer answer = { 0 };
	fs_buffer_puts(&sql, "SELECT tier, min(slot), max(slot) FROM all_sums WHERE ");
	for (size_t tier = FS_TIER_MINUTES; tier < FS_CH_TIERS; tier++)
		fs_buffer_printf(&sql, "(tier = %zu AND slot >= %" PRId64 " AND slot < %" PRId64 ") %s", tier,
				 fs_ch_floor(since, fs_ch_spans[tier]),
				 FS_MIN(filter->until, horizons[tier - 1]),
				 tier < FS_TIER_DAYS ? "OR " : "GROUP BY tier");
	FS_TRY(fs_buffer_check(&sql));
	FS_TRY(fs_ch_ask(&clickhouse->servers, FS_CH_ALL_SHARDS,
			 (struct fs_ch_request){ .sql = fs_buffer_text(&sql),
						 .deadline = filter->deadline,
						 .answer = &answer }));
	struct fs_reader rows = fs_ch_read(&answer);
	while (fs_reader_left(&rows)) {
		size_t tier = fs_reader_u64(&rows) % FS_CH_TIERS;
		int64_t first = (int64_t)fs_reader_u64(&rows), last = (int64_t)fs_reader_u64(&rows);
		reading->thinned_until[tier] = last + fs_ch_spans[tier];
		ret->resolution = FS_MAX(ret->resolution, fs_ch_spans[tier]);
		ret->since = FS_MIN(ret->since, first);
		ret->until = FS_MAX(ret->until, reading->thinned_until[tier]);
	}
	return fs_ch_check_read(&rows);
}

struct fs_error *fs_clickhouse_get_thinning(struct fs_clickhouse *clickhouse, const struct fs_filter *filter,
					    struct fs_thinning *ret)
{
	return find_thinning(clickhouse, filter, &(struct fs_ch_reading){ 0 }, ret);
}

void fs_cleanup_ch_reading(struct fs_ch_reading *reading)
{
	fs_cleanup_ch_plan(&reading->plan);
}

static bool fits_steps(const struct fs_slicing *slicing, int64_t span)
{
	return !slicing || slicing->count == 1 || (slicing->start % span == 0 && slicing->step % span == 0);
}

struct fs_error *fs_ch_start_reading(struct fs_clickhouse *clickhouse, const struct fs_filter *filter,
				     const struct fs_slicing *slicing, struct fs_thinning *ret_thinning,
				     struct fs_ch_reading *out)
{
	FS_TRY(find_thinning(clickhouse, filter, out, ret_thinning));
	if (fs_ch_lacks_quorum(&clickhouse->servers, clickhouse->shard_count))
		ret_thinning->shortfall =
			"A shard of ClickHouse has no quorum, so the latest data of its hosts waits "
			"on their spools. /healthz names the server.";
	enum fs_tier coarsest = FS_TIER_DAYS;
	while (!fits_steps(slicing, fs_ch_spans[coarsest]))
		coarsest--;
	if (fs_ch_spans[coarsest] < ret_thinning->resolution)
		return fs_store_just_thinned();
	return fs_ch_plan(&out->progress, ret_thinning->since, ret_thinning->until, coarsest, &out->plan);
}

struct fs_ch_expression fs_ch_step(const struct fs_slicing *slicing)
{
	struct fs_ch_expression step;
	snprintf(step.text, sizeof step.text,
		 "toUInt64(least(intDiv(greatest(time - %" PRId64 ", 0), %" PRId64 "), %zu))",
		 slicing ? slicing->start : 0, slicing ? slicing->step : 1, slicing ? slicing->count - 1 : 0);
	return step;
}

static void put_half(struct fs_buffer *sql, const struct fs_ch_select *select, const char *table,
		     const struct fs_buffer *condition)
{
	fs_buffer_printf(sql, "SELECT %s FROM all_%s FINAL %s WHERE kind = %d AND source IN %s AND (%s) %s",
			 select->columns, table, select->join ?: "", select->kind,
			 select->sources ?: "sources", fs_buffer_text(condition), select->rest);
}

struct fs_error *fs_ch_put_select(struct fs_buffer *sql, const struct fs_ch_plan *plan,
				  const struct fs_ch_select *select)
{
	if (plan->batches.size) {
		put_half(sql, select, "batches", &plan->batches);
		fs_buffer_printf(sql, " %s%s", select->only_batches ?: "",
				 plan->sums.size ? " UNION ALL " : "");
	}
	if (plan->sums.size)
		put_half(sql, select, "sums", &plan->sums);
	return fs_buffer_check(sql);
}

struct fs_error *fs_clickhouse_next_profile(struct fs_clickhouse *clickhouse, int64_t source, int64_t time,
					    int64_t *ret)
{
	struct fs_ch_progress progress;
	FS_TRY(fs_ch_progress_read(clickhouse->marks, &progress));
	time = FS_MAX(time, progress.horizons[FS_TIER_BATCHES]);
	/* It has nearly always come within the hour, and then little is read. */
	const int64_t ends[] = { fs_ch_ceil(time + FS_HOUR, FS_HOUR), FS_NEVER };
	*ret = FS_NEVER;
	for (size_t i = 0; i < FS_COUNT(ends) && *ret == FS_NEVER; i++)
		FS_TRY(fs_ch_find_first(clickhouse, "batches", ret,
					"kind = %d AND source = %" PRId64 " AND slot >= %" PRId64
					" AND slot < %" PRId64 " AND time >= %" PRId64,
					FS_CH_SAMPLES, source,
					fs_ch_floor(time, fs_ch_spans[FS_TIER_MINUTES]), ends[i], time));
	*ret = *ret == FS_NEVER ? 0 : *ret;
	return NULL;
}

struct fs_error *fs_ch_index_sources(const struct fs_chosen_source *sources, size_t count, fs_ch_numbers *ids,
				     struct fs_map *by_id)
{
	for (const struct fs_chosen_source *source = sources; source < sources + count; source++) {
		const struct fs_chosen_source **place =
			fs_map_put(by_id, &source->id, sizeof source->id, sizeof(void *), NULL);
		FS_NEED(place && fs_array_push(ids, (uint64_t)source->id));
		*place = source;
	}
	return NULL;
}

const struct fs_chosen_source *fs_ch_get_source(struct fs_reader *rows, const struct fs_map *by_id)
{
	uint64_t id = fs_reader_u64(rows);
	const struct fs_chosen_source **source = fs_map_get(by_id, &id, sizeof id);
	rows->failed |= !source;
	return source ? *source : NULL;
}
