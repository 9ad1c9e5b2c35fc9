#include "agent/uplink/dictionary.h"

enum {
	ALIAS_SLOTS_MIN = 256,
	ALIAS_SLOTS_MAX = 1 << 15,
};

struct fs_error *fs_dictionary_intern(struct fs_dictionary *dictionary, const struct fs_stack *stack,
				      struct fs_dictionary_stack **ret)
{
	struct fs_hash hash;
	FS_TRY(fs_stack_hash(stack, &dictionary->scratch, &hash));
	struct fs_dictionary_stack *known =
		fs_map_put(&dictionary->stacks, &hash, sizeof hash, sizeof *known, NULL);
	FS_NEED(known);
	if (!known->definition) {
		known->hash = hash;
		dictionary->frames.arena = &dictionary->arena;
		FS_TRY(fs_stack_encode(&dictionary->frames, stack, &known->definition));
		for (size_t i = 0; i < stack->fold_count; i++)
			known->definition->folds[i]->repeat = 0;
	}
	*ret = known;
	return NULL;
}

/* Open addressing, at most half full. */
static struct fs_dictionary_alias *find_slot(struct fs_dictionary_alias *slots, size_t capacity, uint64_t key)
{
	size_t at = key >> 32 & (capacity - 1);
	while (slots[at].stack && slots[at].key != key)
		at = (at + 1) & (capacity - 1);
	return &slots[at];
}

/* A recursion has a key for each depth, so a table that is full starts again. */
static bool make_room(struct fs_dictionary *dictionary)
{
	size_t before = dictionary->alias_capacity;
	if (2 * (dictionary->alias_count + 1) <= before)
		return true;
	bool is_full = before == ALIAS_SLOTS_MAX;
	size_t capacity = before && !is_full ? 2 * before : ALIAS_SLOTS_MIN;
	struct fs_dictionary_alias *slots = calloc(capacity, sizeof *slots);
	if (!slots)
		return false;
	for (size_t i = 0; i < before && !is_full; i++)
		if (dictionary->aliases[i].stack)
			*find_slot(slots, capacity, dictionary->aliases[i].key) = dictionary->aliases[i];
	free(dictionary->aliases);
	dictionary->aliases = slots;
	dictionary->alias_capacity = capacity;
	dictionary->alias_count = is_full ? 0 : dictionary->alias_count;
	return true;
}

void fs_dictionary_add_alias(struct fs_dictionary *dictionary, uint64_t key,
			     struct fs_dictionary_stack *known, const struct fs_stack *stack)
{
	size_t size = stack->fold_count * sizeof *stack->folds;
	const struct fs_fold *folds = size ? fs_arena_copy(&dictionary->arena, stack->folds, size) : NULL;
	if ((size && !folds) || !make_room(dictionary))
		return;
	struct fs_dictionary_alias *slot = find_slot(dictionary->aliases, dictionary->alias_capacity, key);
	dictionary->alias_count += !slot->stack;
	*slot = (struct fs_dictionary_alias){ key, known, folds };
}

const struct fs_dictionary_alias *fs_dictionary_find(const struct fs_dictionary *dictionary, uint64_t key)
{
	const struct fs_dictionary_alias *slot =
		dictionary->aliases ? find_slot(dictionary->aliases, dictionary->alias_capacity, key) : NULL;
	return slot && slot->stack ? slot : NULL;
}

struct fs_error *fs_dictionary_export(const struct fs_dictionary *dictionary,
				      struct fs_dictionary_stack *const *stacks, size_t count,
				      struct fs_arena *arena, Fs__Batch *batch)
{
	uint32_t *positions; /* in the batch, plus one */
	size_t frame_count = dictionary->frames.frames.count;
	FS_NEED(FS_ARENA_NEW(arena, positions, frame_count) &&
		FS_ARENA_NEW(arena, batch->frames, frame_count) && FS_ARENA_NEW(arena, batch->stacks, count));
	batch->n_frames = 0;
	batch->n_stacks = count;
	for (size_t i = 0; i < count; i++) {
		const Fs__Stack *own = stacks[i]->definition;
		Fs__Stack *copy = fs_arena_copy(arena, own, sizeof *own);
		FS_NEED(copy && FS_ARENA_NEW(arena, copy->frames, own->n_frames) &&
			FS_MESSAGE_NEW(arena, batch->stacks[i], stack_entry));
		batch->stacks[i]->hash = fs_bytes(&stacks[i]->hash, sizeof stacks[i]->hash);
		batch->stacks[i]->definition = copy;
		for (size_t at = 0; at < own->n_frames; at++) {
			uint32_t *position = &positions[own->frames[at]];
			if (!*position) {
				batch->frames[batch->n_frames++] =
					dictionary->frames.frames.items[own->frames[at]];
				*position = (uint32_t)batch->n_frames;
			}
			copy->frames[at] = *position - 1;
		}
	}
	return NULL;
}

void fs_dictionary_fini(struct fs_dictionary *dictionary)
{
	free(fs_take(dictionary->aliases));
	dictionary->alias_count = dictionary->alias_capacity = 0;
	fs_map_fini(&dictionary->stacks);
	fs_frame_table_fini(&dictionary->frames);
	fs_buffer_fini(&dictionary->scratch);
	fs_arena_fini(&dictionary->arena);
}
