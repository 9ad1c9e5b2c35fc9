#include "aggregator/query/scan.h"

/* An agent's default, for a host whose status has not come. */
#define USUAL_PACE (10 * FS_SECOND)
/* One visit of the ptrace sampler may count for several periods, and the store cannot tell which did. */
#define PTRACE_COARSENESS 4

struct fs_error *fs_paces_load(const struct fs_query *query, struct fs_paces *out)
{
	const Fs__Filter *terms = query->filter.terms;
	FS_AUTO(array) fs_host_records records = { 0 };
	FS_TRY(query->store->ops->list_hosts(query->store, query->arena, &records));
	FS_ARRAY_EACH(record, &records) {
		const char *name = record->summary->host->name;
		uint32_t flush_ms = record->agent_count ? record->agents[0].status->flush_ms : 0;
		int64_t *pace = fs_map_put(&out->by_host, name, strlen(name) + 1, sizeof *pace, NULL);
		FS_NEED(pace);
		*pace = flush_ms ? flush_ms * FS_MILLISECOND : USUAL_PACE;
		if (fs_filter_allows(terms->hosts, terms->n_hosts, name) &&
		    record->summary->last_seen_ns >= query->filter.since)
			out->slowest = FS_MAX(out->slowest, *pace);
	}
	return NULL;
}

int64_t fs_paces_get(const struct fs_paces *paces, const Fs__Host *host)
{
	const int64_t *pace = fs_map_get(&paces->by_host, host->name, strlen(host->name) + 1);
	return pace ? *pace : USUAL_PACE;
}

void fs_cleanup_paces(struct fs_paces *paces)
{
	fs_map_fini(&paces->by_host);
}

/* Round steps at round times, so that the store has them as roll-ups. A step holds at least one batch. */
static struct fs_slicing choose_steps(const struct fs_scan *scan, int64_t resolution)
{
	static const int64_t lengths[] = { FS_SECOND,	   2 * FS_SECOND,  5 * FS_SECOND,  10 * FS_SECOND,
					   20 * FS_SECOND, 30 * FS_SECOND, FS_MINUTE,	   2 * FS_MINUTE,
					   3 * FS_MINUTE,  5 * FS_MINUTE,  10 * FS_MINUTE, 15 * FS_MINUTE,
					   30 * FS_MINUTE, FS_HOUR,	   2 * FS_HOUR,	   4 * FS_HOUR,
					   6 * FS_HOUR,	   12 * FS_HOUR,   FS_DAY };
	const struct fs_filter *filter = &scan->query->filter;
	int64_t since = filter->since, last = FS_MAX(FS_MIN(filter->until - 1, filter->now), since);
	int64_t most = (int64_t)FS_MIN(scan->steps_max, FS_STEPS_MAX), step = lengths[0];
	if (most < 2)
		return (struct fs_slicing){ .start = since, .step = last - since + 1, .count = 1 };
	for (size_t i = 1;
	     step < FS_MAX(scan->paces->slowest, resolution) || last / step - since / step >= most; i++)
		step = i < FS_COUNT(lengths) ? lengths[i] : 2 * step;
	return (struct fs_slicing){ .start = since - since % step,
				    .step = step,
				    .count = (size_t)(last / step - since / step + 1) };
}

/* Spread over the kernel's functions, a system call's time would hide the one that made it. */
size_t fs_query_find_self(const struct fs_query *query, const struct fs_stack *stack)
{
	size_t at = 0;
	while (!query->filter.terms->kernel && at + 1 < stack->frame_count &&
	       fs_frame_is_kernel(stack->frames[at]))
		at++;
	return at;
}

struct fs_weight fs_slice_weight(const struct fs_profile_slice *slice, const struct fs_slice_row *row)
{
	uint64_t ns = row->samples * slice->period;
	return (struct fs_weight){ row->samples, ns,
				   (double)ns * (double)slice->period *
					   (slice->by_ptrace ? PTRACE_COARSENESS : 1) };
}

static struct fs_error *catch_up(struct fs_scan *scan)
{
	FS_TRY(fs_viewer_catch_up(&scan->viewer));
	while (scan->stacks.count < scan->profile.stacks.count) {
		const struct fs_stack *stack = &scan->profile.stacks.items[scan->stacks.count].stack;
		struct fs_scanned_stack added = { 0 };
		if (!stack->frame_count)
			return fs_error_new(FS_OS, "the store has a stack without frames");
		FS_TRY(fs_functions_number(&scan->functions,
					   stack->frames[fs_query_find_self(scan->query, stack)],
					   &added.self));
		FS_NEED(fs_array_push(&scan->stacks, added));
		for (size_t i = 0; scan->steps_max && i < scan->slicing.count; i++)
			FS_NEED(fs_array_push(&scan->trends, 0));
	}
	return NULL;
}

static int64_t length_of(struct fs_period period)
{
	return period.to - period.from;
}

static void widen(struct fs_period *period, struct fs_period more)
{
	*period = period->to
			  ? (struct fs_period){ FS_MIN(period->from, more.from), FS_MAX(period->to, more.to) }
			  : more;
}

static void leave_host(struct fs_scan *scan)
{
	for (size_t i = 0; i < scan->slicing.count; i++)
		scan->host_ns += length_of(scan->on_host[i]);
	memset(scan->on_host, 0, sizeof scan->on_host);
}

/* Returns the time that the batches stand for. */
static struct fs_period note_period(struct fs_scan *scan, const Fs__Host *host, int64_t first, int64_t last)
{
	int64_t pace = fs_paces_get(scan->paces, host);
	struct fs_period whole = { first - pace, last };
	scan->pace = FS_MAX(scan->pace, pace);
	widen(&scan->all, whole);
	scan->longest = length_of(whole) > length_of(scan->longest) ? whole : scan->longest;
	return whole;
}

void fs_scan_note_time(struct fs_scan *scan, const struct fs_sampled_time *time)
{
	if (time->steps)
		note_period(scan, time->host, time->first, time->last);
	for (size_t i = 0; i < scan->slicing.count; i++)
		scan->is_sampled[i] |= time->steps >> i & 1;
}

/* A step in which a host has no samples is no part of its time, as when a release was rolled back. */
static void note_time(struct fs_scan *scan, const struct fs_profile_slice *slice)
{
	int64_t start = scan->slicing.start + (int64_t)slice->step * scan->slicing.step;
	struct fs_period whole = note_period(scan, slice->host, slice->first, slice->last);
	if (slice->host_number != scan->host)
		leave_host(scan);
	scan->host = slice->host_number;
	widen(&scan->on_host[slice->step],
	      (struct fs_period){ slice->first >= start ? whole.from : start,
				  FS_MIN(start + scan->slicing.step, whole.to) });
	scan->is_sampled[slice->step] = true;
}

static struct fs_error *visit(void *context, const struct fs_profile_slice *slice)
{
	struct fs_scan *scan = context;
	FS_TRY(catch_up(scan));
	note_time(scan, slice);
	for (const struct fs_slice_row *row = slice->rows; row < slice->rows + slice->row_count; row++) {
		struct fs_weight weight = fs_slice_weight(slice, row);
		fs_weight_add(&scan->stacks.items[row->stack].weight, weight);
		scan->ns[slice->step] += fs_scan_passes(scan, row->stack) ? (double)weight.ns : 0;
		if (scan->steps_max)
			scan->trends.items[row->stack * scan->slicing.count + slice->step] +=
				(double)weight.ns;
	}
	return scan->visit ? scan->visit(scan->context, slice) : NULL;
}

/* Hosts that ran all along still flush at different moments, which adds no time. */
static struct fs_period sampled_period(const struct fs_scan *scan)
{
	return length_of(scan->all) <= length_of(scan->longest) + scan->pace ? scan->longest : scan->all;
}

struct fs_error *fs_scan_begin(struct fs_scan *scan)
{
	const struct fs_query *query = scan->query;
	if (!scan->paces)
		FS_TRY(fs_paces_load(query, &scan->own_paces));
	scan->paces = scan->paces ?: &scan->own_paces;
	struct fs_thinning thinning;
	FS_TRY(query->store->ops->get_thinning(query->store, &query->filter, &thinning));
	scan->slicing = choose_steps(scan, thinning.resolution);
	return NULL;
}

struct fs_error *fs_scan_end(struct fs_scan *scan)
{
	Fs__Coverage *coverage = scan->coverage;
	coverage->span_ns = length_of(sampled_period(scan));
	coverage->trend_start_ns = scan->slicing.start;
	coverage->trend_step_ns = scan->slicing.step;
	return fs_scan_encode_trend(scan, scan->ns, &coverage->trend, &coverage->n_trend);
}

struct fs_error *fs_scan_run(struct fs_scan *scan)
{
	const struct fs_query *query = scan->query;
	FS_TRY(fs_scan_begin(scan));
	scan->viewer = (struct fs_viewer){ .query = query, .profile = &scan->profile };
	scan->slicing.visit = visit;
	scan->slicing.context = scan;
	FS_TRY(query->store->ops->slice_profiles(query->store, &query->filter, &scan->slicing, query->arena,
						 &scan->profile));
	leave_host(scan);
	return fs_viewer_cover(&scan->viewer, &scan->coverage) ?: fs_scan_end(scan);
}

void fs_scan_fini(struct fs_scan *scan)
{
	fs_merged_profile_fini(&scan->profile);
	fs_viewer_fini(&scan->viewer);
	fs_functions_fini(&scan->functions);
	fs_array_fini(&scan->stacks);
	fs_array_fini(&scan->trends);
	fs_cleanup_paces(&scan->own_paces);
}

struct fs_error *fs_scan_add_trend(const struct fs_scan *scan, size_t stack, double **sum)
{
	size_t count = scan->steps_max ? scan->slicing.count : 0;
	FS_NEED(!count || *sum || FS_ARENA_NEW(scan->query->arena, *sum, count));
	for (size_t i = 0; i < count; i++)
		(*sum)[i] += scan->trends.items[stack * count + i];
	return NULL;
}

/* A step that the samples cover only in part stands for the batches that came in it. */
static int64_t step_length(const struct fs_scan *scan, size_t step)
{
	struct fs_period sampled = sampled_period(scan);
	int64_t start = scan->slicing.start + (int64_t)step * scan->slicing.step,
		pace = FS_MAX(scan->pace, 1);
	int64_t inside =
		FS_MIN(start + scan->slicing.step - 1, sampled.to) - FS_MAX(start, sampled.from + pace);
	return FS_MIN((FS_MAX(inside, 0) / pace + 1) * pace, FS_MAX(scan->slicing.step, pace));
}

struct fs_error *fs_scan_encode_trend(const struct fs_scan *scan, const double *ns, float **ret,
				      size_t *ret_count)
{
	if (!scan->steps_max)
		return NULL;
	FS_NEED(FS_ARENA_NEW(scan->query->arena, *ret, scan->slicing.count));
	*ret_count = scan->slicing.count;
	for (size_t i = 0; i < *ret_count; i++)
		(*ret)[i] = !scan->is_sampled[i] ? -1
			    : ns		 ? (float)(ns[i] / (double)step_length(scan, i))
						 : 0;
	return NULL;
}
