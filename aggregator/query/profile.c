#include "aggregator/query/query.h"

/* `shown` maps the address of each stored frame that has no name to the frame that stands for it. */
static struct fs_error *group_by_function(struct fs_arena *arena, struct fs_map *shown,
					  const struct fs_frame **frame)
{
	const struct fs_frame **known = fs_map_put(shown, frame, sizeof(void *), sizeof(void *), NULL);
	FS_NEED(known);
	if (!*known) {
		struct fs_frame *function = fs_arena_copy(arena, *frame, sizeof **frame);
		FS_NEED(function);
		function->address = function->function_start;
		FS_TRY(fs_frame_seal(function));
		*known = function;
	}
	*frame = *known;
	return NULL;
}

static struct fs_error *count_silent_hosts(const struct fs_query *query, Fs__Coverage *coverage)
{
	FS_AUTO(array) fs_host_summaries hosts = { 0 };
	FS_TRY(fs_query_matching_hosts(query, &hosts));
	FS_ARRAY_EACH(entry, &hosts) {
		const Fs__HostSummary *host = *entry;
		coverage->silent_hosts += !host->online && host->status && !host->status->stopping &&
					  host->last_seen_ns >= query->filter.since &&
					  host->last_seen_ns < query->filter.until;
	}
	return NULL;
}

static void drop_unsampled(struct fs_merged_profile *profile)
{
	size_t kept = 0;
	FS_ARRAY_EACH(sampled, &profile->stacks) {
		if (sampled->samples)
			profile->stacks.items[kept++] = *sampled;
		else
			fs_array_fini(&sampled->hosts);
	}
	profile->stacks.count = kept;
}

static struct fs_error *keep_only(const Fs__LastMinute *minute, struct fs_merged_profile *profile)
{
	FS_AUTO(map) struct fs_map counts = { 0 };
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	struct fs_hash hash;
	for (size_t i = 0; i < FS_MIN(minute->n_counts, minute->stacks.len / sizeof hash); i++) {
		uint64_t *count = fs_map_put(&counts, minute->stacks.data + i * sizeof hash, sizeof hash,
					     sizeof *count, NULL);
		FS_NEED(count);
		*count = minute->counts[i];
	}
	FS_ARRAY_EACH(sampled, &profile->stacks) {
		FS_TRY(fs_stack_hash(&sampled->stack, &scratch, &hash));
		const uint64_t *count = fs_map_get(&counts, &hash, sizeof hash);
		uint64_t samples = count ? FS_MIN(*count, sampled->samples) : 0;
		sampled->cpu_ns = samples ? sampled->cpu_ns / sampled->samples * samples : 0;
		sampled->samples = samples;
	}
	drop_unsampled(profile);
	profile->lost = profile->unsampled_ns = 0;
	return NULL;
}

struct fs_error *fs_viewer_catch_up(struct fs_viewer *viewer)
{
	const struct fs_query *query = viewer->query;
	viewer->sieve.terms = query->filter.terms;
	viewer->namer.library = query->library;
	viewer->namer.arena = query->arena;
	while (viewer->passes.count < viewer->profile->stacks.count) {
		struct fs_stack *stack = &viewer->profile->stacks.items[viewer->passes.count].stack;
		FS_TRY(fs_namer_stack(&viewer->namer, query->arena, stack, NULL));
		for (size_t i = 0; i < stack->frame_count; i++)
			if (!fs_frame_is_named(stack->frames[i]))
				FS_TRY(group_by_function(query->arena, &viewer->shown, &stack->frames[i]));
		bool passes = false;
		FS_TRY(fs_sieve_passes(&viewer->sieve, stack, &passes));
		FS_NEED(fs_array_push(&viewer->passes, passes));
	}
	return NULL;
}

static void cover_stack(const struct fs_sampled_stack *sampled, bool passes, Fs__Coverage *coverage)
{
	const struct fs_stack *stack = &sampled->stack;
	size_t named = 0;
	while (named < stack->frame_count && fs_frame_is_named(stack->frames[named]))
		named++;
	coverage->samples += sampled->samples;
	coverage->cpu_ns += sampled->cpu_ns;
	coverage->truncated += stack->end != FS_END_ROOT && stack->end != FS_END_LATE ? sampled->samples : 0;
	coverage->late += stack->end == FS_END_LATE ? sampled->samples : 0;
	coverage->unnamed += !named ? sampled->samples : 0;
	coverage->partly_unnamed += named < stack->frame_count ? sampled->samples : 0;
	coverage->excluded_samples += passes ? 0 : sampled->samples;
	coverage->excluded_ns += passes ? 0 : sampled->cpu_ns;
}

struct fs_error *fs_viewer_cover(struct fs_viewer *viewer, Fs__Coverage **ret)
{
	const struct fs_query *query = viewer->query;
	const struct fs_merged_profile *profile = viewer->profile;
	Fs__Coverage *coverage;
	FS_NEED(FS_MESSAGE_NEW(query->arena, coverage, coverage));
	FS_TRY(fs_viewer_catch_up(viewer));
	for (size_t i = 0; i < profile->stacks.count; i++)
		cover_stack(&profile->stacks.items[i], viewer->passes.items[i], coverage);
	*ret = coverage;
	return fs_query_cover(query, profile, coverage);
}

struct fs_error *fs_query_cover(const struct fs_query *query, const struct fs_merged_profile *profile,
				Fs__Coverage *coverage)
{
	coverage->hosts = profile->host_count;
	coverage->lost = profile->lost;
	coverage->by_ptrace = profile->by_ptrace;
	coverage->unsampled_ns = (uint64_t)FS_MAX(profile->unsampled_ns, 0);
	FS_TRY(fs_query_note_thinning(query, &profile->thinning));
	if (query->is_one_of_many)
		return NULL;
	FS_TRY(count_silent_hosts(query, coverage));
	if (coverage->samples && coverage->excluded_samples == coverage->samples)
		query->scope->empty_reason =
			"--focus and --ignore leave no stack. A pattern is part of a function's "
			"name, a glob or module:GLOB, and no regular expression.";
	return coverage->samples ? NULL : fs_query_explain_empty(query, FS_SUBJECT_SAMPLES);
}

void fs_viewer_fini(struct fs_viewer *viewer)
{
	fs_array_fini(&viewer->passes);
	fs_map_fini(&viewer->shown);
	fs_namer_fini(&viewer->namer);
	fs_sieve_fini(&viewer->sieve);
}

struct fs_error *fs_query_profile(const struct fs_query *query, bool with_depths,
				  struct fs_merged_profile *out, Fs__Coverage **ret_coverage)
{
	const struct fs_store_ops *ops = query->store->ops;
	FS_TRY((with_depths ? ops->merge_depths : ops->merge_profiles)(query->store, &query->filter,
								       query->arena, out));
	if (query->last_minute)
		FS_TRY(keep_only(query->last_minute, out));
	FS_AUTO(viewer) struct fs_viewer viewer = { .query = query, .profile = out };
	FS_TRY(fs_viewer_cover(&viewer, ret_coverage));
	for (size_t i = 0; i < viewer.passes.count; i++)
		if (!viewer.passes.items[i])
			out->stacks.items[i].samples = 0;
	drop_unsampled(out);
	return NULL;
}

struct fs_error *fs_host_set_add(struct fs_host_set *set, struct fs_arena *arena,
				 const struct fs_merged_profile *profile,
				 const struct fs_sampled_stack *stack)
{
	FS_NEED(set->bits || FS_ARENA_NEW(arena, set->bits, profile->host_count / 8 + 1));
	for (size_t i = 0; i < stack->hosts.count && set->count < profile->host_count; i++) {
		uint32_t host = stack->hosts.items[i];
		set->count += !(set->bits[host / 8] >> host % 8 & 1);
		set->bits[host / 8] |= (uint8_t)(1U << host % 8);
	}
	return NULL;
}
