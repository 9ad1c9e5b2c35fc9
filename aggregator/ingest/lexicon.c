#include "aggregator/ingest/lexicon.h"

#include "aggregator/ingest/sizes.h"
#include "aggregator/store/settings.h"
#include "common/base/random.h"
#include "proto/numbers.h"

#define FRAME_BYTES_MAX (32 * FS_MIB)
/* A few bytes can refer to many. Past this the batch has to be sent whole. */
#define EXPANSION_MAX (4 * FS_MIB)

enum {
	FRAMES_MAX = 3 << 17,
};

struct fs_lexicon_frame {
	struct fs_hash hash;
	ProtobufCBinaryData packed;
};

struct expansion {
	const struct fs_lexicon *lexicon;
	struct fs_arena *arena;
	size_t own_frames;
	FS_ARRAY(Fs__Frame *) frames;
	struct fs_hash_index positions; /* in those, plus one */
	size_t bytes;
	uint64_t digest;
	bool is_void;
};

static void fs_cleanup_expansion(struct expansion *expansion)
{
	fs_array_fini(&expansion->frames);
	fs_hash_index_fini(&expansion->positions);
}

static struct fs_error *expand_numbered(struct expansion *expansion, const Fs__ShortBatch *from,
					Fs__StackEntry **out)
{
	Fs__StackEntry *entries;
	struct fs_hash *hashes;
	FS_NEED(FS_ARENA_NEW(expansion->arena, entries, from->n_numbered) &&
		FS_ARENA_NEW(expansion->arena, hashes, from->n_numbered));
	size_t number = 0;
	for (size_t i = 0; i < from->n_numbered; i++) {
		number += from->numbered[i];
		if ((expansion->is_void = !number || number > expansion->lexicon->stacks.count))
			return NULL;
		hashes[i] = expansion->lexicon->stacks.items[number - 1];
		expansion->digest = fs_numbers_digest(expansion->digest, &hashes[i]);
		entries[i] = (Fs__StackEntry)FS__STACK_ENTRY__INIT;
		entries[i].hash = fs_bytes(&hashes[i], sizeof *hashes);
		out[i] = &entries[i];
	}
	return NULL;
}

static struct fs_error *place_frame(struct expansion *expansion, size_t number, uint32_t *ret)
{
	expansion->is_void |=
		!number || number > expansion->lexicon->frames.count || expansion->bytes > EXPANSION_MAX;
	if (expansion->is_void)
		return NULL;
	const struct fs_lexicon_frame *known = &expansion->lexicon->frames.items[number - 1];
	expansion->digest = fs_numbers_digest(expansion->digest, &known->hash);
	uint32_t position = fs_hash_index_get(&expansion->positions, &known->hash);
	if (!position) {
		Fs__Frame *frame = NULL;
		FS_TRY(fs_message_unpack(expansion->arena, &fs__frame__descriptor, known->packed.data,
					 known->packed.len, &frame));
		FS_NEED(fs_array_push(&expansion->frames, frame));
		position = (uint32_t)expansion->frames.count;
		FS_NEED(fs_hash_index_put(&expansion->positions, &known->hash, position));
		expansion->bytes += sizeof *frame + known->packed.len;
	}
	*ret = position - 1;
	return NULL;
}

static struct fs_error *expand_entry(struct expansion *expansion, const Fs__StackEntry *from,
				     Fs__StackEntry **ret)
{
	struct fs_arena *arena = expansion->arena;
	FS_NEED(*ret = fs_arena_copy(arena, from, sizeof *from));
	if (!from->definition)
		return NULL;
	Fs__Stack *stack = (*ret)->definition = fs_arena_copy(arena, from->definition, sizeof *stack);
	FS_NEED(stack && FS_ARENA_NEW(arena, stack->frames, stack->n_frames));
	uint32_t value = 0;
	for (size_t i = 0; i < stack->n_frames; i++) {
		uint32_t *frame = &stack->frames[stack->n_frames - 1 - i];
		*frame = value = fs_step_apply(value, from->definition->frames[i]);
		if (value >= expansion->own_frames)
			FS_TRY(place_frame(expansion, value - expansion->own_frames, frame));
	}
	return NULL;
}

static struct fs_error *expand_profiles(struct fs_arena *arena, const Fs__Batch *from, Fs__Batch *out)
{
	FS_NEED(FS_ARENA_NEW(arena, out->profiles, from->n_profiles));
	for (size_t i = 0; i < from->n_profiles; i++) {
		Fs__Profile *profile = out->profiles[i] =
			fs_arena_copy(arena, from->profiles[i], sizeof *profile);
		FS_NEED(profile && FS_ARENA_NEW(arena, profile->stacks, profile->n_stacks));
		for (size_t j = 0; j < profile->n_stacks; j++)
			profile->stacks[j] =
				fs_step_apply(j ? profile->stacks[j - 1] : 0, from->profiles[i]->stacks[j]);
	}
	return NULL;
}

struct fs_error *fs_lexicon_expand(struct fs_lexicon *lexicon, struct fs_arena *arena,
				   const Fs__ShortBatch *short_batch, Fs__Batch **ret)
{
	*ret = NULL;
	if (!short_batch->rest)
		return fs_error_new(FS_MALFORMED, "a short batch needs the rest of its batch");
	Fs__Batch *batch = fs_arena_copy(arena, short_batch->rest, sizeof *batch);
	FS_NEED(batch);
	batch->n_stacks = short_batch->n_stacks + short_batch->n_numbered;
	batch->n_frames = short_batch->n_frames;
	FS_TRY(fs_sizes_check_batch(batch));
	FS_TRY(expand_profiles(arena, short_batch->rest, batch));
	FS_NEED(FS_ARENA_NEW(arena, batch->stacks, batch->n_stacks));
	FS_AUTO(expansion)
	struct expansion expansion = { lexicon, arena, .own_frames = short_batch->n_frames };
	for (size_t i = 0; i < short_batch->n_frames; i++)
		FS_NEED(fs_array_push(&expansion.frames, short_batch->frames[i]));

	FS_LOCK(&lexicon->mutex);
	FS_TRY(expand_numbered(&expansion, short_batch, batch->stacks + short_batch->n_stacks));
	for (size_t i = 0; i < short_batch->n_stacks; i++)
		FS_TRY(expand_entry(&expansion, short_batch->stacks[i], &batch->stacks[i]));
	if (expansion.is_void || expansion.digest != short_batch->digest)
		return NULL;
	batch->n_frames = expansion.frames.count;
	FS_NEED(batch->frames =
			fs_arena_copy(arena, expansion.frames.items, batch->n_frames * sizeof(void *)));
	*ret = batch;
	return NULL;
}

static size_t stacks_max(const struct fs_lexicon *lexicon)
{
	return lexicon->stacks_max ?: FS_CACHED_STACKS;
}

static bool has_room_for_frames(const struct fs_lexicon *lexicon)
{
	return lexicon->frames.count < FRAMES_MAX && lexicon->packed_frames.used < FRAME_BYTES_MAX;
}

/* Most new stacks never come again. So the second half of the room is for those that have, by their hash. */
static uint32_t number_stack(struct fs_lexicon *lexicon, const struct fs_delivered_stack *stack)
{
	uint32_t number = fs_hash_index_get(&lexicon->stack_numbers, &stack->hash);
	if (number || lexicon->stacks.count >= stacks_max(lexicon) / (stack->definition ? 2 : 1) ||
	    !fs_array_push(&lexicon->stacks, stack->hash))
		return number;
	number = (uint32_t)lexicon->stacks.count;
	return fs_hash_index_put(&lexicon->stack_numbers, &stack->hash, number) ? number : 0;
}

static uint32_t number_frame(struct fs_lexicon *lexicon, const Fs__Frame *frame, struct fs_buffer *scratch)
{
	struct fs_lexicon_frame added;
	if (fs_failed(fs_numbers_frame_hash(frame, scratch, &added.hash)))
		return 0;
	uint32_t number = fs_hash_index_get(&lexicon->frame_numbers, &added.hash);
	if (number || !has_room_for_frames(lexicon))
		return number;
	added.packed =
		fs_bytes(fs_arena_copy(&lexicon->packed_frames, scratch->data, scratch->size), scratch->size);
	if (!added.packed.data || !fs_array_push(&lexicon->frames, added))
		return 0;
	number = (uint32_t)lexicon->frames.count;
	return fs_hash_index_put(&lexicon->frame_numbers, &added.hash, number) ? number : 0;
}

static void take_differences(int32_t *numbers, size_t count)
{
	for (size_t i = count; i-- > 1;)
		numbers[i] -= numbers[i - 1];
}

struct fs_error *fs_lexicon_number(struct fs_lexicon *lexicon, struct fs_arena *arena,
				   const struct fs_delivery *delivery, size_t stack_count, size_t frame_count,
				   Fs__Numbers *out)
{
	FS_NEED(FS_ARENA_NEW(arena, out->stacks, stack_count) &&
		FS_ARENA_NEW(arena, out->frames, frame_count));
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	FS_LOCK(&lexicon->mutex);
	if (lexicon->stacks.count >= stacks_max(lexicon) || !has_room_for_frames(lexicon))
		fs_lexicon_fini(lexicon);
	while (!lexicon->edition)
		fs_random_bytes(&lexicon->edition, sizeof lexicon->edition);
	out->edition = lexicon->edition;
	for (; out->n_stacks < stack_count; out->n_stacks++)
		out->stacks[out->n_stacks] = (int32_t)number_stack(lexicon, &delivery->stacks[out->n_stacks]);
	out->n_frames = frame_count;
	/* From the end, where a stack's outermost frames are, so that a definition's steps are mostly 1. */
	for (size_t i = frame_count; i--;)
		out->frames[i] = (int32_t)number_frame(lexicon, delivery->batch->frames[i], &scratch);
	take_differences(out->stacks, stack_count);
	take_differences(out->frames, frame_count);
	return NULL;
}

void fs_lexicon_fini(struct fs_lexicon *lexicon)
{
	lexicon->edition = 0;
	fs_hash_index_fini(&lexicon->stack_numbers);
	fs_hash_index_fini(&lexicon->frame_numbers);
	fs_array_fini(&lexicon->stacks);
	fs_array_fini(&lexicon->frames);
	fs_arena_fini(&lexicon->packed_frames);
}
