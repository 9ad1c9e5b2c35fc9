#include "aggregator/ingest/throws.h"

#include "aggregator/signature/fingerprint.h"
#include "proto/labels.h"
#include "proto/stacks.h"

/* Far above real use, and far enough below 64 bits for the sum of a whole message. */
#define COUNT_MAX (UINT64_C(1) << 38)

struct candidate {
	const Fs__Thrown *thrown;
	size_t owner; /* among the batch's Throws */
};

/* The most frequent first. One that only gives a fuller stack is sent once, so it goes before them all. */
static int compare_candidates(const void *a, const void *b)
{
	const struct candidate *left = a, *right = b;
	return FS_COMPARE(right->thrown->count - 1, left->thrown->count - 1);
}

static struct fs_error *check(const Fs__Throws *throws)
{
	bool valid = throws->uncounted <= COUNT_MAX;
	for (size_t i = 0; valid && i < throws->n_thrown; i++)
		valid = throws->thrown[i]->exception && throws->thrown[i]->count <= COUNT_MAX;
	return valid ? fs_workload_validate(throws->workload)
		     : fs_error_new(FS_MALFORMED,
				    "a throw lacks its exception, or its count is out of range");
}

static struct fs_error *take(struct fs_arena *arena, const Fs__Thrown *thrown, const struct fs_frame *frames,
			     size_t frame_count, struct fs_delivered_throws *out)
{
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	struct fs_stack *stack;
	FS_NEED(FS_ARENA_NEW(arena, stack, 1));
	FS_TRY(fs_stack_decode(arena, thrown->stack, frames, frame_count, stack));
	struct fs_delivered_throw *taken = &out->thrown[out->thrown_count++];
	*taken = (struct fs_delivered_throw){ thrown->exception,
					      { .definition = stack },
					      .count = thrown->count };
	return fs_stack_hash(stack, &scratch, &taken->stack.hash);
}

struct fs_error *fs_throws_prepare(struct fs_arena *arena, const Fs__Batch *batch,
				   struct fs_delivered_throws **ret, uint64_t *ret_cut)
{
	FS_AUTO(array) FS_ARRAY(struct candidate) candidates = { 0 };
	struct fs_delivered_throws *all;
	struct fs_frame **frames;
	FS_NEED(FS_ARENA_NEW(arena, all, batch->n_throws) && FS_ARENA_NEW(arena, frames, batch->n_throws));
	for (size_t i = 0; i < batch->n_throws; i++) {
		const Fs__Throws *throws = batch->throws[i];
		FS_TRY(check(throws));
		FS_TRY(fs_frames_decode(arena, throws->frames, throws->n_frames, &frames[i]));
		all[i] = (struct fs_delivered_throws){ throws->workload, NULL, 0, throws->uncounted,
						       throws->late_processes };
		FS_NEED(FS_ARENA_NEW(arena, all[i].thrown, FS_MIN(throws->n_thrown, FS_THROWN_MAX)));
		for (size_t j = 0; j < throws->n_thrown; j++)
			FS_NEED(fs_array_push(&candidates, (struct candidate){ throws->thrown[j], i }));
	}
	fs_array_sort(&candidates, compare_candidates);
	size_t taken = 0, stacks_only = 0;
	*ret_cut = 0;
	FS_ARRAY_EACH(candidate, &candidates) {
		size_t owner = candidate->owner;
		bool fits = taken < FS_THROWN_MAX &&
			    (candidate->thrown->count || stacks_only++ < FS_THROWN_MAX / 4);
		taken += fits;
		if (fits)
			FS_TRY(take(arena, candidate->thrown, frames[owner], batch->throws[owner]->n_frames,
				    &all[owner]));
		else
			all[owner].uncounted += candidate->thrown->count;
		*ret_cut += fits ? 0 : candidate->thrown->count;
	}
	*ret = all;
	return NULL;
}

struct recall {
	const struct fs_skip_rules *rules;
	struct fs_namer *namer;
};

static struct fs_error *identify_site(const void *context, const struct fs_throw_site *site,
				      struct fs_hash *ret)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_fingerprint fingerprint;
	const struct recall *recall = context;
	struct fs_stack stack = site->stack;
	FS_TRY(fs_namer_stack(recall->namer, &arena, &stack, NULL));
	FS_TRY(fs_throw_fingerprint(&arena, recall->rules, site->exception->type, &stack, &fingerprint));
	*ret = fingerprint.hash;
	return NULL;
}

struct fs_error *fs_throws_recall(struct fs_store *store, const struct fs_skip_rules *rules,
				  const struct fs_library *library)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(namer) struct fs_namer namer = { library, &arena, .marks_machinery = true };
	return store->ops->recall_throws(store, identify_site, &(struct recall){ rules, &namer });
}

static struct fs_error *identify(struct fs_arena *arena, const struct fs_skip_rules *rules,
				 struct fs_namer *namer, struct fs_delivered_throw *thrown)
{
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	struct fs_fingerprint fingerprint;
	thrown->named = *thrown->stack.definition;
	FS_TRY(fs_namer_stack(namer, arena, &thrown->named, NULL));
	FS_TRY(fs_throw_fingerprint(&scratch, rules, thrown->exception->type, &thrown->named, &fingerprint));
	thrown->fingerprint = fingerprint.hash;
	thrown->guilty = fingerprint.guilty;
	FS_NEED(thrown->title = fs_arena_strdup(arena, fingerprint.title));
	return NULL;
}

struct fs_error *fs_throws_identify(struct fs_arena *arena, const struct fs_skip_rules *rules,
				    struct fs_namer *namer, struct fs_delivery *delivery)
{
	for (size_t i = 0; delivery->batch && i < delivery->batch->n_throws; i++)
		for (size_t j = 0; j < delivery->throws[i].thrown_count; j++)
			FS_TRY(identify(arena, rules, namer, &delivery->throws[i].thrown[j]));
	return NULL;
}
