#include "aggregator/query/survey.h"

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
static struct fs_slicing choose_steps(const struct fs_survey *survey)
{
	static const int64_t lengths[] = { FS_SECOND,	   2 * FS_SECOND,  5 * FS_SECOND,  10 * FS_SECOND,
					   20 * FS_SECOND, 30 * FS_SECOND, FS_MINUTE,	   2 * FS_MINUTE,
					   3 * FS_MINUTE,  5 * FS_MINUTE,  10 * FS_MINUTE, 15 * FS_MINUTE,
					   30 * FS_MINUTE, FS_HOUR,	   2 * FS_HOUR,	   4 * FS_HOUR,
					   6 * FS_HOUR,	   12 * FS_HOUR,   FS_DAY };
	const struct fs_filter *filter = &survey->query->filter;
	int64_t since = filter->since, last = FS_MAX(FS_MIN(filter->until - 1, filter->now), since);
	int64_t most = (int64_t)FS_MIN(survey->steps_max, FS_STEPS_MAX), step = lengths[0];
	if (most < 2)
		return (struct fs_slicing){ .start = since, .step = last - since + 1, .count = 1 };
	for (size_t i = 1; step < survey->paces->slowest || last / step - since / step >= most; i++)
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

struct fs_weight fs_slice_weight(const struct fs_slice *slice, const struct fs_slice_row *row)
{
	uint64_t ns = row->samples * slice->period;
	return (struct fs_weight){ row->samples, ns,
				   (double)ns * (double)slice->period *
					   (slice->by_ptrace ? PTRACE_COARSENESS : 1) };
}

static struct fs_error *catch_up(struct fs_survey *survey)
{
	FS_TRY(fs_viewer_catch_up(&survey->viewer));
	while (survey->stacks.count < survey->profile.stacks.count) {
		const struct fs_stack *stack = &survey->profile.stacks.items[survey->stacks.count].stack;
		struct fs_surveyed_stack added = { 0 };
		if (!stack->frame_count)
			return fs_error_new(FS_OS, "the store has a stack without frames");
		FS_TRY(fs_functions_number(&survey->functions,
					   stack->frames[fs_query_find_self(survey->query, stack)],
					   &added.self));
		FS_NEED(fs_array_push(&survey->stacks, added));
		for (size_t i = 0; survey->steps_max && i < survey->slicing.count; i++)
			FS_NEED(fs_array_push(&survey->trends, 0));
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

static void leave_host(struct fs_survey *survey)
{
	for (size_t i = 0; i < survey->slicing.count; i++)
		survey->host_ns += length_of(survey->on_host[i]);
	memset(survey->on_host, 0, sizeof survey->on_host);
}

/* A step in which a host has no samples is no part of its time, as when a release was rolled back. */
static void note_time(struct fs_survey *survey, const struct fs_slice *slice)
{
	int64_t pace = fs_paces_get(survey->paces, slice->host);
	int64_t start = survey->slicing.start + (int64_t)slice->step * survey->slicing.step;
	struct fs_period whole = { slice->first - pace, slice->last };
	if (slice->host_number != survey->host)
		leave_host(survey);
	survey->host = slice->host_number;
	survey->pace = FS_MAX(survey->pace, pace);
	widen(&survey->all, whole);
	survey->longest = length_of(whole) > length_of(survey->longest) ? whole : survey->longest;
	widen(&survey->on_host[slice->step],
	      (struct fs_period){ slice->first >= start ? whole.from : start,
				  FS_MIN(start + survey->slicing.step, whole.to) });
	survey->is_sampled[slice->step] = true;
}

static struct fs_error *visit(void *context, const struct fs_slice *slice)
{
	struct fs_survey *survey = context;
	FS_TRY(catch_up(survey));
	note_time(survey, slice);
	for (const struct fs_slice_row *row = slice->rows; row < slice->rows + slice->row_count; row++) {
		struct fs_weight weight = fs_slice_weight(slice, row);
		fs_weight_add(&survey->stacks.items[row->stack].weight, weight);
		survey->ns[slice->step] += fs_survey_passes(survey, row->stack) ? (double)weight.ns : 0;
		if (survey->steps_max)
			survey->trends.items[row->stack * survey->slicing.count + slice->step] +=
				(double)weight.ns;
	}
	return survey->visit ? survey->visit(survey->context, slice) : NULL;
}

/* Hosts that ran all along still flush at different moments, which adds no time. */
static struct fs_period sampled_period(const struct fs_survey *survey)
{
	return length_of(survey->all) <= length_of(survey->longest) + survey->pace ? survey->longest
										   : survey->all;
}

struct fs_error *fs_survey_run(struct fs_survey *survey)
{
	const struct fs_query *query = survey->query;
	if (!survey->paces)
		FS_TRY(fs_paces_load(query, &survey->own_paces));
	survey->paces = survey->paces ?: &survey->own_paces;
	survey->viewer = (struct fs_viewer){ .query = query, .profile = &survey->profile };
	survey->slicing = choose_steps(survey);
	survey->slicing.visit = visit;
	survey->slicing.context = survey;
	FS_TRY(query->store->ops->slice_profiles(query->store, &query->filter, &survey->slicing, query->arena,
						 &survey->profile));
	leave_host(survey);
	FS_TRY(fs_viewer_cover(&survey->viewer, &survey->coverage));
	Fs__Coverage *coverage = survey->coverage;
	coverage->span_ns = length_of(sampled_period(survey));
	coverage->trend_start_ns = survey->slicing.start;
	coverage->trend_step_ns = survey->slicing.step;
	return fs_survey_encode_trend(survey, survey->ns, &coverage->trend, &coverage->n_trend);
}

void fs_survey_fini(struct fs_survey *survey)
{
	fs_merged_profile_fini(&survey->profile);
	fs_viewer_fini(&survey->viewer);
	fs_functions_fini(&survey->functions);
	fs_array_fini(&survey->stacks);
	fs_array_fini(&survey->trends);
	fs_cleanup_paces(&survey->own_paces);
}

struct fs_error *fs_survey_add_trend(const struct fs_survey *survey, size_t stack, double **sum)
{
	size_t count = survey->steps_max ? survey->slicing.count : 0;
	FS_NEED(!count || *sum || FS_ARENA_NEW(survey->query->arena, *sum, count));
	for (size_t i = 0; i < count; i++)
		(*sum)[i] += survey->trends.items[stack * count + i];
	return NULL;
}

/* A step that the samples cover only in part stands for the batches that came in it. */
static int64_t step_length(const struct fs_survey *survey, size_t step)
{
	struct fs_period sampled = sampled_period(survey);
	int64_t start = survey->slicing.start + (int64_t)step * survey->slicing.step,
		pace = FS_MAX(survey->pace, 1);
	int64_t inside =
		FS_MIN(start + survey->slicing.step - 1, sampled.to) - FS_MAX(start, sampled.from + pace);
	return FS_MIN((FS_MAX(inside, 0) / pace + 1) * pace, FS_MAX(survey->slicing.step, pace));
}

struct fs_error *fs_survey_encode_trend(const struct fs_survey *survey, const double *ns, float **ret,
					size_t *ret_count)
{
	if (!survey->steps_max)
		return NULL;
	FS_NEED(FS_ARENA_NEW(survey->query->arena, *ret, survey->slicing.count));
	*ret_count = survey->slicing.count;
	for (size_t i = 0; i < *ret_count; i++)
		(*ret)[i] = !survey->is_sampled[i] ? -1
			    : ns		   ? (float)(ns[i] / (double)step_length(survey, i))
						   : 0;
	return NULL;
}
