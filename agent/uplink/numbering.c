#include "agent/uplink/numbering.h"

#include "common/base/array.h"
#include "proto/numbers.h"

enum {
	NUMBERS_MAX = 3 << 13 /* in 640 KB */
};

/* Sorts by its first field. */
struct ranked {
	uint64_t rank;
	size_t detail;
};

static void sort(struct ranked *items, size_t count)
{
	qsort(items, count, sizeof *items, fs_compare_leading_u64);
}

static bool is_consistent_profile(const Fs__Profile *profile, size_t stack_count)
{
	size_t rows = profile->n_stacks, at = 0;
	bool valid = profile->n_counts == rows && (!profile->n_threads || profile->n_threads == rows);
	for (size_t i = 0; valid && i < rows; i++) {
		valid = profile->stacks[i] < stack_count && at < profile->n_repeats &&
			profile->repeats[at] < profile->n_repeats - at;
		at += valid ? 1 + profile->repeats[at] : 0;
	}
	for (size_t i = 0; valid && i < profile->n_deepest; i++)
		valid = profile->deepest[i]->stack < stack_count;
	return valid && at == profile->n_repeats;
}

/* One that is not goes as it is, for the aggregator to say what is wrong. */
static bool is_consistent(const Fs__Batch *batch)
{
	bool valid = true;
	for (size_t i = 0; valid && i < batch->n_stacks; i++) {
		const Fs__Stack *stack = batch->stacks[i]->definition;
		valid = batch->stacks[i]->hash.len == sizeof(struct fs_hash);
		for (size_t j = 0; valid && stack && j < stack->n_frames; j++)
			valid = stack->frames[j] < batch->n_frames;
	}
	for (size_t i = 0; valid && i < batch->n_profiles; i++)
		valid = is_consistent_profile(batch->profiles[i], batch->n_stacks);
	return valid;
}

static struct fs_hash hash_of(const Fs__StackEntry *entry)
{
	struct fs_hash hash = { 0 };
	if (entry->hash.len == sizeof hash)
		memcpy(&hash, entry->hash.data, sizeof hash);
	return hash;
}

/* The aggregator computes the hash of a definition. */
static struct fs_error *spell_stack(struct fs_arena *arena, const Fs__StackEntry *entry,
				    Fs__StackEntry **stacks, struct fs_spelling *out)
{
	Fs__StackEntry *copy = stacks[out->stack_count] = fs_arena_copy(arena, entry, sizeof *entry);
	FS_NEED(copy);
	copy->hash.len = copy->definition ? 0 : copy->hash.len;
	out->stacks[out->stack_count++] = hash_of(entry);
	return NULL;
}

static struct fs_error *spell_whole(struct fs_arena *arena, const Fs__Batch *batch, struct fs_spelling *out)
{
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	FS_NEED((out->batch = fs_arena_copy(arena, batch, sizeof *batch)) &&
		FS_ARENA_NEW(arena, out->batch->stacks, batch->n_stacks));
	for (size_t i = 0; i < batch->n_stacks; i++)
		FS_TRY(spell_stack(arena, batch->stacks[i], out->batch->stacks, out));
	for (; out->frame_count < batch->n_frames; out->frame_count++)
		FS_TRY(fs_numbers_frame_hash(batch->frames[out->frame_count], &scratch,
					     &out->frames[out->frame_count]));
	return NULL;
}

/* Sets `positions`, for each stack of `batch`, to its index on the wire. */
static struct fs_error *shorten_stacks(const struct fs_numbering *numbering, struct fs_arena *arena,
				       const Fs__Batch *batch, uint32_t *positions, struct fs_spelling *out)
{
	Fs__ShortBatch *wire = out->short_batch;
	struct ranked *numbered;
	FS_NEED(FS_ARENA_NEW(arena, numbered, batch->n_stacks) &&
		FS_ARENA_NEW(arena, wire->numbered, batch->n_stacks) &&
		FS_ARENA_NEW(arena, wire->stacks, batch->n_stacks));
	for (size_t i = 0; i < batch->n_stacks; i++) {
		struct fs_hash hash = hash_of(batch->stacks[i]);
		uint32_t number = fs_hash_index_get(&numbering->numbers, &hash);
		positions[i] = (uint32_t)out->stack_count;
		if (number)
			numbered[wire->n_numbered++] = (struct ranked){ number, i };
		else
			FS_TRY(spell_stack(arena, batch->stacks[i], wire->stacks, out));
	}
	wire->n_stacks = out->stack_count;
	sort(numbered, wire->n_numbered);
	for (size_t i = 0; i < wire->n_numbered; i++) {
		struct fs_hash hash = hash_of(batch->stacks[numbered[i].detail]);
		wire->numbered[i] = (uint32_t)(numbered[i].rank - (i ? numbered[i - 1].rank : 0));
		wire->digest = fs_numbers_digest(wire->digest, &hash);
		positions[numbered[i].detail] = (uint32_t)(wire->n_stacks + i);
	}
	return NULL;
}

struct frame_use {
	struct fs_hash hash;
	uint32_t number, position;
	bool is_known;
};

static struct fs_error *survey_frames(const struct fs_numbering *numbering, const Fs__Batch *batch,
				      const Fs__Stack *stack, struct frame_use *uses, struct fs_spelling *out)
{
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	for (size_t i = 0; stack && i < stack->n_frames; i++) {
		struct frame_use *use = &uses[stack->frames[i]];
		if (use->is_known)
			continue;
		use->is_known = true;
		FS_TRY(fs_numbers_frame_hash(batch->frames[stack->frames[i]], &scratch, &use->hash));
		if ((use->number = fs_hash_index_get(&numbering->numbers, &use->hash)))
			continue;
		use->position = (uint32_t)out->frame_count++;
		out->frames[use->position] = use->hash;
		out->short_batch->frames[use->position] = batch->frames[stack->frames[i]];
	}
	return NULL;
}

static struct fs_error *shorten_definitions(const struct fs_numbering *numbering, struct fs_arena *arena,
					    const Fs__Batch *batch, struct fs_spelling *out)
{
	Fs__ShortBatch *wire = out->short_batch;
	struct frame_use *uses;
	FS_NEED(FS_ARENA_NEW(arena, uses, batch->n_frames) &&
		FS_ARENA_NEW(arena, wire->frames, batch->n_frames));
	for (size_t i = 0; i < wire->n_stacks; i++)
		FS_TRY(survey_frames(numbering, batch, wire->stacks[i]->definition, uses, out));
	wire->n_frames = out->frame_count;
	for (size_t i = 0; i < wire->n_stacks; i++) {
		const Fs__Stack *whole = wire->stacks[i]->definition;
		if (!whole)
			continue;
		Fs__Stack *stack = wire->stacks[i]->definition = fs_arena_copy(arena, whole, sizeof *whole);
		FS_NEED(stack && FS_ARENA_NEW(arena, stack->frames, whole->n_frames));
		for (size_t j = 0; j < whole->n_frames; j++) {
			const struct frame_use *use = &uses[whole->frames[whole->n_frames - 1 - j]];
			stack->frames[j] =
				use->number ? use->number + (uint32_t)wire->n_frames : use->position;
			wire->digest =
				use->number ? fs_numbers_digest(wire->digest, &use->hash) : wire->digest;
		}
		fs_steps_encode(stack->frames, stack->n_frames);
	}
	return NULL;
}

/* Its rows follow the stacks, so that their steps are mostly 1. */
static struct fs_error *shorten_profile(struct fs_arena *arena, const Fs__Profile *whole,
					const uint32_t *positions, Fs__Profile **ret)
{
	size_t count = whole->n_stacks;
	struct ranked *rows;
	Fs__Profile *profile = *ret = fs_arena_copy(arena, whole, sizeof *whole);
	FS_NEED(profile && FS_ARENA_NEW(arena, rows, count) && FS_ARENA_NEW(arena, profile->stacks, count) &&
		FS_ARENA_NEW(arena, profile->counts, count) && FS_ARENA_NEW(arena, profile->threads, count) &&
		FS_ARENA_NEW(arena, profile->repeats, whole->n_repeats) &&
		FS_ARENA_NEW(arena, profile->deepest, whole->n_deepest));
	for (size_t i = 0, at = 0; i < count; i++, at += 1 + whole->repeats[at])
		rows[i] = (struct ranked){ (uint64_t)positions[whole->stacks[i]] << 32 | i, at };
	sort(rows, count);
	for (size_t i = 0, at = 0; i < count; i++, at += 1 + profile->repeats[at]) {
		const uint64_t *repeats = whole->repeats + rows[i].detail;
		uint32_t row = (uint32_t)rows[i].rank;
		profile->stacks[i] = (uint32_t)(rows[i].rank >> 32);
		profile->counts[i] = whole->counts[row];
		profile->threads[i] = whole->n_threads ? whole->threads[row] : 0;
		memcpy(profile->repeats + at, repeats, (1 + *repeats) * sizeof *repeats);
	}
	fs_steps_encode(profile->stacks, count);
	for (size_t i = 0; i < whole->n_deepest; i++) {
		FS_NEED(profile->deepest[i] = fs_arena_copy(arena, whole->deepest[i], sizeof(Fs__StackUse)));
		profile->deepest[i]->stack = positions[whole->deepest[i]->stack];
	}
	return NULL;
}

struct fs_error *fs_numbering_spell(const struct fs_numbering *numbering, struct fs_arena *arena,
				    const Fs__Batch *batch, struct fs_spelling *ret)
{
	*ret = (struct fs_spelling){ 0 };
	FS_NEED(FS_ARENA_NEW(arena, ret->stacks, batch->n_stacks) &&
		FS_ARENA_NEW(arena, ret->frames, batch->n_frames));
	/* A crash must not need a second call. */
	if (!numbering->numbers.count || batch->n_crashes || !is_consistent(batch))
		return spell_whole(arena, batch, ret);
	uint32_t *positions;
	Fs__Batch *rest = fs_arena_copy(arena, batch, sizeof *batch);
	FS_NEED(rest && FS_MESSAGE_NEW(arena, ret->short_batch, short_batch) &&
		FS_ARENA_NEW(arena, positions, batch->n_stacks) &&
		FS_ARENA_NEW(arena, rest->profiles, batch->n_profiles));
	ret->short_batch->rest = rest;
	rest->n_stacks = rest->n_frames = 0;
	FS_TRY(shorten_stacks(numbering, arena, batch, positions, ret));
	for (size_t i = 0; i < batch->n_profiles; i++)
		FS_TRY(shorten_profile(arena, batch->profiles[i], positions, &rest->profiles[i]));
	return shorten_definitions(numbering, arena, batch, ret);
}

/* What finds no room is only spelled out again. */
static void learn(struct fs_hash_index *index, const struct fs_hash *hashes, const int32_t *steps,
		  size_t count)
{
	uint32_t number = 0;
	for (size_t i = 0; i < count && index->count < NUMBERS_MAX; i++) {
		number += (uint32_t)steps[i];
		if (number && number <= INT32_MAX && !fs_hash_index_put(index, &hashes[i], number))
			return;
	}
}

void fs_numbering_learn(struct fs_numbering *numbering, const struct fs_spelling *spelling,
			const Fs__Numbers *numbers)
{
	if (!numbers->edition || numbers->n_stacks != spelling->stack_count ||
	    numbers->n_frames != spelling->frame_count)
		return;
	if (numbers->edition != numbering->edition || numbering->numbers.count >= NUMBERS_MAX)
		fs_numbering_fini(numbering);
	numbering->edition = numbers->edition;
	learn(&numbering->numbers, spelling->frames, numbers->frames, numbers->n_frames);
	learn(&numbering->numbers, spelling->stacks, numbers->stacks, numbers->n_stacks);
}

void fs_numbering_fini(struct fs_numbering *numbering)
{
	fs_hash_index_fini(&numbering->numbers);
	numbering->edition = 0;
}
