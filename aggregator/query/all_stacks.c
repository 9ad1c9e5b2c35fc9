/*
 * Parts are ranges of the stacks' hashes, so that no stack is in two of them or in none, even if samples
 * arrive between the calls.
 */
#include "aggregator/query/query.h"
#include "aggregator/query/scan.h"
#include "proto/stacks.h"

#define PART_MAX (FS_MESSAGE_MAX * 3 / 4)

/* Upper bounds in bytes. They are generous enough to keep decoding within FS_DECODE_MAX too. */
enum {
	STACK_COST = 48,
	FRAME_COST = 64,
	INDEX_COST = 3,
};

struct entry {
	struct fs_hash hash;
	struct fs_stack stack;
	const struct fs_sampled_stack *sampled;
};

typedef FS_ARRAY(struct entry) entry_list;

static int compare_entries(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct fs_hash));
}

static struct fs_error *list_from(const struct fs_query *query, const struct fs_merged_profile *profile,
				  ProtobufCBinaryData from, entry_list *out)
{
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	if (from.len && from.len != sizeof(struct fs_hash))
		return fs_error_new(FS_MALFORMED, "no part of a profile starts there");
	FS_ARRAY_EACH(sampled, &profile->stacks) {
		size_t self = fs_query_find_self(query, &sampled->stack);
		struct entry entry = { .stack = { .frames = sampled->stack.frames + self,
						  .frame_count = sampled->stack.frame_count - self,
						  .end = sampled->stack.end },
				       .sampled = sampled };
		FS_TRY(fs_stack_hash(&entry.stack, &scratch, &entry.hash));
		if (!from.len || memcmp(&entry.hash, from.data, from.len) >= 0)
			FS_NEED(fs_array_push(out, entry));
	}
	fs_array_sort(out, compare_entries);
	return NULL;
}

/* Adds to *size what the stack and its new frames take. */
static struct fs_error *add_stack(struct fs_frame_table *table, const struct fs_stack *stack,
				  Fs__StacksReply *part, size_t *size)
{
	size_t known = table->frames.count;
	Fs__HotStack *message;
	FS_NEED(FS_MESSAGE_NEW(table->arena, message, hot_stack));
	FS_TRY(fs_stack_encode(table, stack, &message->stack));
	part->stacks[part->n_stacks++] = message;
	*size += STACK_COST + stack->frame_count * INDEX_COST;
	for (size_t i = known; i < table->frames.count; i++)
		*size += FRAME_COST + protobuf_c_message_get_packed_size(&table->frames.items[i]->base);
	return NULL;
}

static struct fs_error *fill(struct fs_arena *arena, const entry_list *entries, Fs__AllStacksReply *reply)
{
	Fs__StacksReply *part = reply->part;
	FS_AUTO(frame_table) struct fs_frame_table table = { .arena = arena };
	FS_NEED(FS_ARENA_NEW(arena, part->stacks, entries->count));
	size_t size = 0;
	FS_ARRAY_EACH(entry, entries) {
		bool is_new = entry == entries->items || !fs_hash_equal(&entry->hash, &entry[-1].hash);
		if (is_new && size > PART_MAX) {
			FS_NEED(reply->next.data = fs_arena_copy(arena, &entry->hash, sizeof entry->hash));
			reply->next.len = sizeof entry->hash;
			break;
		}
		if (is_new)
			FS_TRY(add_stack(&table, &entry->stack, part, &size));
		part->stacks[part->n_stacks - 1]->samples += entry->sampled->samples;
		part->stacks[part->n_stacks - 1]->cpu_ns += entry->sampled->cpu_ns;
	}
	return fs_frame_table_export(&table, &part->frames, &part->n_frames);
}

struct fs_error *fs_query_all_stacks(struct fs_rpc_context *context, const void *request_message,
				     void *reply_message)
{
	const Fs__AllStacksRequest *request = request_message;
	Fs__AllStacksReply *reply = reply_message;
	struct fs_query query;
	FS_TRY(fs_query_start(context, request->filter, &query));
	FS_NEED(FS_MESSAGE_NEW(query.arena, reply->part, stacks_reply));
	reply->part->scope = query.scope;
	if (request->takes_tree && !request->from.len && query.store->ops->sum_profiles)
		FS_TRY(fs_query_call_tree(&query, reply));
	if (reply->tree)
		return NULL;

	FS_AUTO(merged_profile) struct fs_merged_profile profile = { 0 };
	FS_AUTO(array) entry_list entries = { 0 };
	FS_TRY(fs_query_profile(&query, false, &profile, &reply->part->coverage));
	FS_TRY(list_from(&query, &profile, request->from, &entries));
	return fill(query.arena, &entries, reply);
}
