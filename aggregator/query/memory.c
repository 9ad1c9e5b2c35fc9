/* The processes of the fleet, ranked by the growth of their memory. */
#include "aggregator/query/query.h"
#include "aggregator/trend/trend.h"
#include "common/base/hash.h"
#include "common/base/text.h"

/* For a batch that is on its way. */
#define RENEWAL_SLACK (5 * FS_SECOND)

enum {
	SLICES = 12,
	RENEWALS_MISSED_MAX = 3
};

struct ranking {
	const struct fs_query *query;
	FS_ARRAY(Fs__ProcessMemory *) rows;
};

static void fs_cleanup_ranking(struct ranking *ranking)
{
	fs_array_fini(&ranking->rows);
}

static const char *state_of(const Fs__Footprint *footprint, int64_t last_time, int64_t now)
{
	switch (footprint->end) {
	case FS__FOOTPRINT__END__OOM_KILL:
		return FS_STATE_OOM_KILLED;
	case FS__FOOTPRINT__END__EXEC:
		return FS_STATE_REPLACED;
	case FS__FOOTPRINT__END__EXIT:
		return FS_STATE_ENDED;
	default:
		return now - last_time > RENEWALS_MISSED_MAX * footprint->renewal_ns + RENEWAL_SLACK
			       ? FS_STATE_UNSEEN
			       : FS_STATE_RUNNING;
	}
}

static struct fs_error *describe(struct fs_arena *arena, const struct fs_point *points, size_t count,
				 Fs__ProcessMemory *row)
{
	struct fs_trend trend = fs_trend_measure(points, count, row->began_ns);
	row->judged_ns = trend.span;
	row->growth_bytes = trend.growth;
	row->bytes_per_second = trend.rate;
	row->steady = trend.steady;
	row->first_ns = points[0].time;
	row->last_ns = points[count - 1].time;
	row->size_bytes = (uint64_t)points[count - 1].high;
	FS_NEED(FS_ARENA_NEW(arena, row->slices, SLICES));
	row->n_slices = SLICES;
	fs_curve_slice(points, count, row->first_ns, row->slices, SLICES);
	return NULL;
}

static struct fs_error *add_row(void *context, const struct fs_stored_footprint *stored)
{
	struct ranking *ranking = context;
	const struct fs_filter *filter = &ranking->query->filter;
	struct fs_arena *arena = ranking->query->arena;
	const Fs__Footprint *footprint = stored->footprint;
	const fs_curve *curve = stored->curve;
	size_t first = filter->since ? fs_array_count_up_to(curve, (uint64_t)filter->since - 1) : 0,
	       end = fs_array_count_up_to(curve, (uint64_t)filter->until - 1);
	if (!end)
		return NULL;
	/* Long ago the points are far apart, and none may lie in a short range: the one before stands in. */
	first -= first == end;

	Fs__ProcessMemory *row;
	FS_NEED(FS_MESSAGE_NEW(arena, row, process_memory) &&
		(row->program = fs_arena_strdup(arena, footprint->program)) &&
		fs_array_push(&ranking->rows, row));
	row->host = (Fs__Host *)stored->host;
	row->workload = (Fs__Workload *)stored->workload;
	row->pid = footprint->pid;
	row->began_ns = footprint->began_ns;
	row->state = state_of(footprint, curve->items[curve->count - 1].time, filter->now);
	if (end == curve->count) {
		FS_TRY(fs_message_dup(arena, &footprint->parts->base, &row->parts));
		FS_TRY(footprint->limit ? fs_message_dup(arena, &footprint->limit->base, &row->limit) : NULL);
	}
	return describe(arena, curve->items + first, end - first, row);
}

static bool heads_for_limit(const Fs__ProcessMemory *row)
{
	return row->steady && row->limit && row->limit->bytes && fs_equal(row->state, FS_STATE_RUNNING);
}

/* NULL when memory runs out. */
static double *rate_of_cgroup(struct fs_map *rates, const Fs__ProcessMemory *row, struct fs_buffer *key)
{
	fs_buffer_truncate(key, 0);
	fs_hash_put_text(key, row->host->name);
	fs_hash_put_text(key, row->host->machine_id);
	fs_buffer_put_varint(key, row->limit->cgroup);
	return key->failed ? NULL : fs_map_put(rates, key->data, key->size, sizeof(double), NULL);
}

/* The workers of a service fill one cgroup together. */
static struct fs_error *forecast(const struct ranking *ranking)
{
	FS_AUTO(map) struct fs_map rates = { 0 };
	FS_AUTO(buffer) struct fs_buffer key = { 0 };
	double *rate = NULL;
	FS_ARRAY_EACH(row, &ranking->rows) {
		if (!heads_for_limit(*row))
			continue;
		FS_NEED(rate = rate_of_cgroup(&rates, *row, &key));
		*rate += (*row)->bytes_per_second;
	}
	FS_ARRAY_EACH(row, &ranking->rows) {
		if (!heads_for_limit(*row))
			continue;
		FS_NEED(rate = rate_of_cgroup(&rates, *row, &key));
		int64_t left = fs_trend_time_left((*row)->limit->used_bytes, (*row)->limit->bytes, *rate);
		(*row)->limit_reached_ns = left == FS_NEVER ? 0 : (*row)->last_ns + left;
	}
	return NULL;
}

static int compare_rows(const void *a, const void *b)
{
	const Fs__ProcessMemory *left = *(Fs__ProcessMemory *const *)a,
				*right = *(Fs__ProcessMemory *const *)b;
	return FS_COMPARE(right->growth_bytes, left->growth_bytes)
		       ?: FS_COMPARE(right->size_bytes, left->size_bytes)
		       ?: strcmp(left->host->name, right->host->name)
		       ?: FS_COMPARE(left->pid, right->pid)
		       ?: FS_COMPARE(left->began_ns, right->began_ns);
}

static struct fs_error *count_gaps(const struct fs_query *query, Fs__MemoryReply *reply)
{
	FS_AUTO(array) fs_host_summaries hosts = { 0 };
	FS_TRY(fs_query_matching_hosts(query, &hosts));
	FS_ARRAY_EACH(entry, &hosts) {
		const Fs__HostSummary *host = *entry;
		if (!host->status || host->last_seen_ns < query->filter.since)
			continue;
		reply->left_out += host->status->memory_left_out;
		reply->older_hosts += !host->status->memory_interval_ms;
		reply->silent_hosts += !host->online && !host->status->stopping;
		reply->interval_ms = FS_MAX(reply->interval_ms, host->status->memory_interval_ms);
	}
	return NULL;
}

struct fs_error *fs_query_memory(struct fs_rpc_context *context, const void *request, void *reply_message)
{
	Fs__MemoryReply *reply = reply_message;
	struct fs_query query;
	FS_TRY(fs_query_start(context, request, &query));
	FS_AUTO(ranking) struct ranking ranking = { .query = &query };
	FS_TRY(query.store->ops->visit_footprints(query.store, &query.filter, query.arena, add_row,
						  &ranking));
	FS_TRY(fs_query_note_removal(&query, FS_REMOVED_READINGS, 0));
	FS_TRY(forecast(&ranking));
	fs_array_sort(&ranking.rows, compare_rows);
	FS_ARRAY_EACH(row, &ranking.rows)
		reply->unjudged += !(*row)->judged_ns;
	reply->scope = query.scope;
	reply->n_processes = fs_query_limit(&query, ranking.rows.count);
	FS_NEED(reply->processes =
			fs_arena_copy(query.arena, ranking.rows.items, reply->n_processes * sizeof(void *)));
	FS_TRY(count_gaps(&query, reply));
	return reply->n_processes ? NULL : fs_query_explain_empty(&query, FS_SUBJECT_MEMORY);
}
