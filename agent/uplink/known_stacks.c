#include "agent/uplink/known_stacks.h"

#include "common/base/hash.h"

/* Direct-mapped: a newcomer takes the slot. */
enum {
	SLOT_COUNT = 1 << 16
};

static uint64_t tag_of(const Fs__StackEntry *entry)
{
	struct fs_hash hash = { 0 };
	if (entry->hash.len == sizeof hash)
		memcpy(&hash, entry->hash.data, sizeof hash);
	return fs_hash_short(&hash);
}

/* `positions` holds, for each frame of `batch`, its index in `wire` plus one; 0 until it is used. */
static struct fs_error *copy_definition(struct fs_arena *arena, const Fs__Batch *batch,
					const Fs__Stack *stack, uint32_t *positions, Fs__Batch *wire,
					Fs__Stack **ret)
{
	if (!stack)
		return fs_error_new(FS_MALFORMED, "a spooled stack lacks its definition");
	Fs__Stack *copy = fs_arena_copy(arena, stack, sizeof *stack);
	FS_NEED(copy && FS_ARENA_NEW(arena, copy->frames, stack->n_frames));
	for (size_t i = 0; i < stack->n_frames; i++) {
		uint32_t frame = stack->frames[i];
		if (frame >= batch->n_frames)
			return fs_error_new(FS_MALFORMED, "a spooled stack uses frame %u of %zu", frame,
					    batch->n_frames);
		if (!positions[frame]) {
			wire->frames[wire->n_frames++] = batch->frames[frame];
			positions[frame] = (uint32_t)wire->n_frames;
		}
		copy->frames[i] = positions[frame] - 1;
	}
	*ret = copy;
	return NULL;
}

struct fs_error *fs_known_stacks_omit(const struct fs_known_stacks *known, struct fs_arena *arena,
				      const Fs__Batch *batch, Fs__Batch *ret)
{
	uint32_t *positions;
	*ret = *batch;
	ret->n_frames = 0;
	FS_NEED(FS_ARENA_NEW(arena, positions, batch->n_frames) &&
		FS_ARENA_NEW(arena, ret->frames, batch->n_frames) &&
		FS_ARENA_NEW(arena, ret->stacks, batch->n_stacks));
	for (size_t i = 0; i < batch->n_stacks; i++) {
		const Fs__StackEntry *entry = batch->stacks[i];
		uint64_t tag = tag_of(entry);
		FS_NEED(FS_MESSAGE_NEW(arena, ret->stacks[i], stack_entry));
		ret->stacks[i]->hash = entry->hash;
		if (!tag || !known->slots || known->slots[tag % SLOT_COUNT] != tag)
			FS_TRY(copy_definition(arena, batch, entry->definition, positions, ret,
					       &ret->stacks[i]->definition));
	}
	return NULL;
}

void fs_known_stacks_learn(struct fs_known_stacks *known, const Fs__Batch *batch)
{
	known->slots = known->slots ?: calloc(SLOT_COUNT, sizeof *known->slots);
	for (size_t i = 0; known->slots && i < batch->n_stacks; i++) {
		uint64_t tag = tag_of(batch->stacks[i]);
		known->slots[tag % SLOT_COUNT] = tag;
	}
}

void fs_known_stacks_fini(struct fs_known_stacks *known)
{
	free(fs_take(known->slots));
}
