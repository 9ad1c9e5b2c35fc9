#include "proto/stacks.h"
#include "aggregator/query/query.h"

/* The stored stacks that look the same. */
struct group {
	struct fs_hash hash;
	struct fs_stack stack;
	uint64_t samples, cpu_ns;
	bool is_shown;
	struct fs_host_set hosts;
};

typedef FS_ARRAY(struct group *) group_list;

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
	for (size_t i = 0; i < FS_MIN(group->stack.fold_count, sampled->stack.fold_count); i++)
		group->stack.folds[i].repeat =
			FS_MAX(group->stack.folds[i].repeat, sampled->stack.folds[i].repeat);
	*ret = group;
	return NULL;
}

static int compare_groups(const void *a, const void *b)
{
	const struct group *left = *(struct group *const *)a, *right = *(struct group *const *)b;
	return FS_COMPARE(right->cpu_ns, left->cpu_ns)
		       ?: memcmp(&left->hash, &right->hash, sizeof left->hash);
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
		reply->stacks[reply->n_stacks++] = message;
	}
	return fs_frame_table_export(&table, &reply->frames, &reply->n_frames);
}

struct fs_error *fs_query_stacks(struct fs_rpc_context *context, const void *request, void *reply_message)
{
	Fs__StacksReply *reply = reply_message;
	struct fs_query query;
	FS_AUTO(merged_profile) struct fs_merged_profile profile = { 0 };
	FS_TRY(fs_query_start(context, request, &query));
	FS_TRY(fs_query_profile(&query, &profile, &reply->coverage));

	FS_AUTO(map) struct fs_map groups = { 0 };
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	FS_AUTO(array) group_list ranked = { 0 };
	struct group **group_of;
	FS_NEED(FS_ARENA_NEW(query.arena, group_of, profile.stacks.count));
	for (size_t i = 0; i < profile.stacks.count; i++)
		FS_TRY(add_stack(&profile.stacks.items[i], &groups, &scratch, &group_of[i]));
	FS_MAP_EACH(struct group, group, &groups)
		FS_NEED(fs_array_push(&ranked, group));
	fs_array_sort(&ranked, compare_groups);

	/* A set of hosts for every stack would be too much memory, so only those shown get one. */
	ranked.count = fs_query_limit(&query, ranked.count);
	FS_ARRAY_EACH(group, &ranked)
		(*group)->is_shown = true;
	for (size_t i = 0; i < profile.stacks.count; i++)
		if (group_of[i]->is_shown)
			FS_TRY(fs_host_set_add(&group_of[i]->hosts, query.arena, &profile,
					       &profile.stacks.items[i]));
	reply->scope = query.scope;
	return encode(query.arena, &ranked, reply);
}
