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
	size_t kept = 0;
	FS_ARRAY_EACH(sampled, &profile->stacks) {
		if (sampled->samples)
			profile->stacks.items[kept++] = *sampled;
		else
			fs_array_fini(&sampled->hosts);
	}
	profile->stacks.count = kept;
	profile->lost = profile->unsampled_ns = 0;
	return NULL;
}

struct fs_error *fs_query_profile(const struct fs_query *query, bool with_depths,
				  struct fs_merged_profile *out, Fs__Coverage **ret_coverage)
{
	Fs__Coverage *coverage;
	FS_NEED(FS_MESSAGE_NEW(query->arena, coverage, coverage));
	const struct fs_store_ops *ops = query->store->ops;
	FS_TRY((with_depths ? ops->merge_depths : ops->merge_profiles)(query->store, &query->filter,
								       query->arena, out));
	if (query->last_minute)
		FS_TRY(keep_only(query->last_minute, out));
	coverage->hosts = out->host_count;
	coverage->lost = out->lost;
	coverage->by_ptrace = out->by_ptrace;
	coverage->unsampled_ns = (uint64_t)FS_MAX(out->unsampled_ns, 0);

	FS_AUTO(map) struct fs_map shown = { 0 };
	FS_ARRAY_EACH(sampled, &out->stacks) {
		struct fs_stack *stack = &sampled->stack;
		bool any_unnamed = false;
		for (size_t i = 0; i < stack->frame_count; i++) {
			if (fs_frame_is_named(stack->frames[i]))
				continue;
			FS_TRY(group_by_function(query->arena, &shown, &stack->frames[i]));
			coverage->unnamed += i == 0 ? sampled->samples : 0;
			any_unnamed = true;
		}
		coverage->samples += sampled->samples;
		coverage->cpu_ns += sampled->cpu_ns;
		coverage->truncated +=
			stack->end != FS_END_ROOT && stack->end != FS_END_LATE ? sampled->samples : 0;
		coverage->late += stack->end == FS_END_LATE ? sampled->samples : 0;
		coverage->partly_unnamed += any_unnamed ? sampled->samples : 0;
	}
	*ret_coverage = coverage;
	FS_TRY(count_silent_hosts(query, coverage));
	return out->stacks.count ? NULL : fs_query_explain_empty(query, FS_SUBJECT_SAMPLES);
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
