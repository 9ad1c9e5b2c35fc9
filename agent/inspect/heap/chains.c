#include "agent/inspect/heap/chains.h"

#include "common/base/text.h"
#include "proto/stacks.h"

enum {
	/* Also the end of one that goes round in a circle. */
	CHAIN_LENGTH_MAX = 200,
	AWAITS_SHOWN_MAX = 4000,
};

static const struct fs_heap_await *waiter_of(const fs_heap_awaits *awaits, const struct fs_heap_await *await)
{
	size_t count = fs_array_count_up_to(awaits, await->waiter);
	return count && awaits->items[count - 1].object == await->waiter ? &awaits->items[count - 1] : NULL;
}

struct group {
	const struct fs_heap_await *first;
	uint64_t count;
};

/* Marks those that it passes. */
static struct fs_error *add_chain(const fs_heap_awaits *awaits, const struct fs_heap_await *first,
				  bool *is_seen, struct fs_map *groups)
{
	FS_AUTO(buffer) struct fs_buffer key = { 0 };
	fs_hash_put_text(&key, first->awaited ?: "");
	const struct fs_heap_await *await = first;
	for (size_t length = 0; await && (length < CHAIN_LENGTH_MAX || !is_seen[await - awaits->items]);
	     length++) {
		if (length < CHAIN_LENGTH_MAX)
			fs_buffer_append(&key, &await->frame->hash, sizeof await->frame->hash);
		is_seen[await - awaits->items] = true;
		await = waiter_of(awaits, await);
	}
	struct group *group = key.failed ? NULL : fs_map_put(groups, key.data, key.size, sizeof *group, NULL);
	FS_NEED(group);
	*group = (struct group){ group->first ?: first, group->count + 1 };
	return NULL;
}

static struct fs_error *encode(struct fs_arena *arena, const fs_heap_awaits *awaits,
			       const struct group *group, Fs__AwaitChain **ret)
{
	Fs__AwaitChain *chain;
	FS_NEED(FS_MESSAGE_NEW(arena, chain, await_chain) &&
		FS_ARENA_NEW(arena, chain->awaits, CHAIN_LENGTH_MAX) &&
		(chain->awaited = fs_text_clean(arena, group->first->awaited ?: "", FS_FUNCTION_MAX)));
	const struct fs_heap_await *await = group->first;
	for (; await && chain->n_awaits < CHAIN_LENGTH_MAX; await = waiter_of(awaits, await)) {
		Fs__Await *message;
		FS_NEED(FS_MESSAGE_NEW(arena, message, await) &&
			(message->frame = fs_frame_encode(arena, await->frame)));
		message->object = await->object;
		chain->awaits[chain->n_awaits++] = message;
		if (await->waiter == group->first->object)
			break;
	}
	chain->count = group->count;
	chain->is_cut = await != NULL;
	*ret = chain;
	return NULL;
}

static int most_frequent_first(const void *a, const void *b)
{
	const struct group *one = a, *other = b;
	return FS_COMPARE(other->count, one->count) ?: FS_COMPARE(one->first, other->first);
}

struct fs_error *fs_await_chains(struct fs_heap_visit *visit, const fs_heap_awaits *awaits,
				 Fs__Snapshot *message)
{
	struct fs_arena *arena = visit->inspection->arena;
	FS_AUTO(map) struct fs_map groups = { 0 };
	bool *is_waiter, *is_seen;
	FS_NEED(FS_ARENA_NEW(arena, is_waiter, awaits->count) && FS_ARENA_NEW(arena, is_seen, awaits->count));
	FS_ARRAY_EACH(await, awaits) {
		const struct fs_heap_await *waiter = waiter_of(awaits, await);
		if (waiter)
			is_waiter[waiter - awaits->items] = true;
	}
	for (size_t i = 0; i < awaits->count; i++)
		if (!is_waiter[i])
			FS_TRY(add_chain(awaits, &awaits->items[i], is_seen, &groups));
	/* What is left waits in a circle. */
	for (size_t i = 0; i < awaits->count; i++)
		if (!is_seen[i])
			FS_TRY(add_chain(awaits, &awaits->items[i], is_seen, &groups));

	FS_AUTO(array) FS_ARRAY(struct group) order = { 0 };
	FS_MAP_EACH(struct group, group, &groups)
		FS_NEED(fs_array_push(&order, *group));
	fs_array_sort(&order, most_frequent_first);
	FS_NEED(FS_ARENA_NEW(arena, message->awaits, order.count));
	size_t shown = 0;
	FS_ARRAY_EACH(group, &order) {
		if (shown > AWAITS_SHOWN_MAX)
			return fs_heap_say(&visit->heap, &visit->heap.notes,
					   "The %zu rarest chains of awaits are left out.",
					   order.count - message->n_awaits);
		FS_TRY(encode(arena, awaits, group, &message->awaits[message->n_awaits]));
		shown += message->awaits[message->n_awaits++]->n_awaits;
	}
	return NULL;
}
