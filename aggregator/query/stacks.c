#include "proto/stacks.h"
#include "aggregator/query/query.h"

/* The stored stacks that look the same. */
struct group {
	struct fs_hash hash;
	struct fs_stack stack;
	uint64_t samples, cpu_ns, stack_used, stack_size;
	bool is_shown;
	struct fs_host_set hosts;
};

typedef FS_ARRAY(struct group *) group_list;

static double depth_of(const struct group *group)
{
	return fs_stack_percent(group->stack_used, group->stack_size);
}

static struct fs_error *add_stack(const struct fs_sampled_stack *sampled, struct fs_map *groups,
				  struct fs_buffer *scratch, struct group **ret)
{
	struct fs_hash hash;
	bool added = false;
	FS_TRY(fs_stack_hash(&sampled->stack, scratch, &hash));
	struct group *group = fs_map_put(groups, &hash, sizeof hash, sizeof *group, &added);
	FS_NEED(group);
	if (added)
		*group = (struct group){ .hash = hash, .stack = sampled->stack };
	group->samples += sampled->samples;
	group->cpu_ns += sampled->cpu_ns;
	if (sampled->stack_size &&
	    fs_stack_percent(sampled->stack_used, sampled->stack_size) >= depth_of(group)) {
		group->stack_used = sampled->stack_used;
		group->stack_size = sampled->stack_size;
	}
	for (size_t i = 0; i < FS_MIN(group->stack.fold_count, sampled->stack.fold_count); i++)
		group->stack.folds[i].repeat =
			FS_MAX(group->stack.folds[i].repeat, sampled->stack.folds[i].repeat);
	*ret = group;
	return NULL;
}

/* The deepest first, where that was asked for, and else the hottest. */
static int compare_groups(const void *a, const void *b)
{
	const struct group *left = *(struct group *const *)a, *right = *(struct group *const *)b;
	int order = FS_COMPARE(depth_of(right), depth_of(left));
	order = order ?: FS_COMPARE(right->cpu_ns, left->cpu_ns);
	return order ?: memcmp(&left->hash, &right->hash, sizeof left->hash);
}

static struct fs_error *encode(struct fs_arena *arena, const group_list *shown, Fs__StacksReply *reply)
{
	FS_AUTO(frame_table) struct fs_frame_table table = { .arena = arena };
	FS_NEED(FS_ARENA_NEW(arena, reply->stacks, shown->count));
	FS_ARRAY_EACH(entry, shown) {
		const struct group *group = *entry;
		Fs__HotStack *message;
		FS_NEED(FS_MESSAGE_NEW(arena, message, hot_stack));
		FS_TRY(fs_stack_encode(&table, &group->stack, &message->stack));
		message->samples = group->samples;
		message->cpu_ns = group->cpu_ns;
		message->hosts = group->hosts.count;
		message->stack_used_bytes = group->stack_used;
		message->stack_size_bytes = group->stack_size;
		reply->stacks[reply->n_stacks++] = message;
	}
	return fs_frame_table_export(&table, &reply->frames, &reply->n_frames);
}

static struct fs_error *rank(const struct fs_query *query, bool by_depth, Fs__StacksReply *reply)
{
	FS_AUTO(merged_profile) struct fs_merged_profile profile = { 0 };
	FS_TRY(fs_query_profile(query, by_depth, &profile, &reply->coverage));

	FS_AUTO(map) struct fs_map groups = { 0 };
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	FS_AUTO(array) group_list ranked = { 0 };
	struct group **group_of;
	FS_NEED(FS_ARENA_NEW(query->arena, group_of, profile.stacks.count));
	for (size_t i = 0; i < profile.stacks.count; i++)
		FS_TRY(add_stack(&profile.stacks.items[i], &groups, &scratch, &group_of[i]));
	FS_MAP_EACH(struct group, group, &groups)
		FS_NEED((by_depth && !group->stack_size) || fs_array_push(&ranked, group));
	if (profile.stacks.count && !ranked.count)
		query->scope->empty_reason = "No sample in this range says how much stack was in use. "
					     "Upgrade the agents, and see 'fleetstack hosts'.";
	fs_array_sort(&ranked, compare_groups);

	/* A set of hosts for every stack would be too much memory, so only those shown get one. */
	ranked.count = fs_query_limit(query, ranked.count);
	FS_ARRAY_EACH(group, &ranked)
		(*group)->is_shown = true;
	for (size_t i = 0; i < profile.stacks.count; i++)
		if (group_of[i]->is_shown)
			FS_TRY(fs_host_set_add(&group_of[i]->hosts, query->arena, &profile,
					       &profile.stacks.items[i]));
	reply->scope = query->scope;
	return encode(query->arena, &ranked, reply);
}

struct fs_error *fs_query_hot_stacks(const struct fs_query *query, Fs__StacksReply *reply)
{
	return rank(query, false, reply);
}

struct fs_error *fs_query_stacks(struct fs_rpc_context *context, const void *request, void *reply)
{
	struct fs_query query;
	return fs_query_start(context, request, &query) ?: rank(&query, false, reply);
}

struct fs_error *fs_query_deepest(struct fs_rpc_context *context, const void *request, void *reply)
{
	struct fs_query query;
	return fs_query_start(context, request, &query) ?: rank(&query, true, reply);
}
