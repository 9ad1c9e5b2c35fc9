#include "agent/crash/thread.h"

#include "agent/unwind/tail_calls.h"
#include "common/base/text.h"
#include "common/stack/abridge.h"

enum {
	FILE_BYTES_MAX = 1024
};

/* The frames that one site stands for, innermost first: the inlined ones, and then its own. */
struct chain {
	const struct fs_frame *frames;
	size_t count;
	uint64_t key; /* equal for sites that read alike, lines included */
};

struct encoder {
	struct fs_walk *walk;
	bool with_source;
	size_t depth;	   /* 0 for all */
	struct chain last; /* the part of a chain that lies within the depth */
	struct fs_arena arena;
	struct fs_map by_site;
	FS_ARRAY(const struct chain *) chains; /* one for each step */
	FS_ARRAY(size_t) starts;	       /* the first frame of each kept step, and then their number */
	struct fs_gap gap;
};

static void fs_cleanup_encoder(struct encoder *encoder)
{
	fs_arena_fini(&encoder->arena);
	fs_map_fini(&encoder->by_site);
	fs_array_fini(&encoder->chains);
	fs_array_fini(&encoder->starts);
}

static struct fs_error *make_chain(struct encoder *encoder, const struct fs_step *step, struct chain *out)
{
	static const struct fs_source_place nowhere = { "", "", 0 };
	const struct fs_site *site = step->site;
	*out = (struct chain){ site->frame, 1, fs_hash_short(&site->frame->hash) };
	struct fs_source_chain source = { 0 };
	if (encoder->with_source && fs_site_is_native(site) && !site->frame->flags)
		FS_TRY(fs_module_source(site->module, site->address, &source));
	FS_AUTO(buffer) struct fs_buffer file = { 0 };
	struct fs_source_place line = nowhere;
	if (encoder->with_source && site->find_line && site->find_line(site, &file, &line.line)) {
		line.file = fs_buffer_text(&file);
		source = (struct fs_source_chain){ &line, 1 };
	}
	bool (*is_machinery)(const struct fs_frame *) =
		fs_site_is_native(site) ? encoder->walk->is_machinery : NULL;
	if (!source.count && !step->is_tail_call && !(is_machinery && is_machinery(site->frame)))
		return NULL;
	source = source.count ? source : (struct fs_source_chain){ &nowhere, 1 };

	struct fs_arena *arena = &encoder->arena;
	struct fs_frame *frames;
	FS_NEED(FS_ARENA_NEW(arena, frames, source.count));
	*out = (struct chain){ frames, source.count, 0 };
	for (size_t i = 0; i < source.count; i++) {
		struct fs_frame *frame = &frames[i];
		*frame = *site->frame;
		if (i + 1 < source.count) {
			*frame = (struct fs_frame){ .module = frame->module,
						    .runtime = frame->runtime,
						    .flags = FS_FRAME_INLINED };
			FS_NEED(frame->function =
					fs_text_clean(arena, source.places[i].function, FS_FUNCTION_MAX));
		}
		FS_NEED(frame->file = fs_text_clean(arena, source.places[i].file, FILE_BYTES_MAX));
		frame->line = source.places[i].line;
		frame->flags |= step->is_tail_call ? FS_FRAME_TAIL_CALL : 0;
		frame->flags |= is_machinery && is_machinery(frame) ? FS_FRAME_MACHINERY : 0;
		FS_TRY(fs_frame_seal(frame));
		out->key = fs_fold_mix(out->key, fs_hash_short(&frame->hash));
	}
	return NULL;
}

/* Drops the steps, and the frames of the last one, that lie beyond the depth. */
static void apply_depth(struct encoder *encoder)
{
	struct fs_walk *walk = encoder->walk;
	for (size_t i = 0, left = encoder->depth; left && i < walk->steps.count; i++) {
		const struct chain *chain = encoder->chains.items[i];
		if (chain->count > left) {
			encoder->last = (struct chain){ chain->frames, left, 0 };
			encoder->chains.items[i] = &encoder->last;
			walk->keys.items[i] = fs_fold_mix(chain->key, left);
		}
		if (chain->count > left || (chain->count == left && i + 1 < walk->steps.count)) {
			walk->steps.count = i + 1;
			walk->end = FS_END_DEPTH;
		}
		left -= FS_MIN(left, chain->count);
	}
}

static struct fs_error *find_chains(struct encoder *encoder)
{
	struct fs_walk *walk = encoder->walk;
	size_t count = walk->steps.count;
	FS_NEED(fs_array_reserve(&encoder->chains, count) && fs_array_reserve(&walk->keys, count));
	fs_map_fini(&encoder->by_site);
	for (size_t i = 0; i < count; i++) {
		const struct fs_step *step = &walk->steps.items[i];
		uintptr_t key = (uintptr_t)step->site | step->is_tail_call;
		bool added = false;
		struct chain *chain = fs_map_put(&encoder->by_site, &key, sizeof key, sizeof *chain, &added);
		FS_NEED(chain);
		if (added)
			FS_TRY(make_chain(encoder, step, chain));
		encoder->chains.items[i] = chain;
		walk->keys.items[i] = chain->key ^ (i == 0); /* the innermost frame joins no cycle */
	}
	apply_depth(encoder);
	return NULL;
}

enum reduction {
	UNFOLDED,
	FOLDED,
	ABRIDGED,
};

/* Chooses the steps that are kept, and gives the number of their frames. */
static struct fs_error *reduce(struct encoder *encoder, enum reduction reduction, size_t *ret_count)
{
	struct fs_walk *walk = encoder->walk;
	struct fs_folding *folding = &walk->folding;
	folding->kept.count = folding->folds.count = encoder->starts.count = 0;
	for (size_t i = 0; reduction == UNFOLDED && i < walk->steps.count; i++)
		FS_NEED(fs_array_push(&folding->kept, (uint32_t)i));
	if (reduction >= FOLDED) {
		FS_TRY(fs_fold(walk->keys.items, walk->steps.count, folding));
		FS_TRY(fs_fold_outer_cycles(walk->keys.items, folding));
	}
	if (reduction == ABRIDGED)
		FS_TRY(fs_abridge(walk->keys.items, folding, &encoder->gap));
	*ret_count = 0;
	FS_ARRAY_EACH(position, &folding->kept) {
		FS_NEED(fs_array_push(&encoder->starts, *ret_count));
		*ret_count += encoder->chains.items[*position]->count;
	}
	FS_NEED(fs_array_push(&encoder->starts, *ret_count));
	return NULL;
}

/* The frames that the kept steps from `from` up to `to` stand for. */
static size_t count_frames(const struct encoder *encoder, size_t from, size_t to)
{
	return encoder->starts.items[to] - encoder->starts.items[from];
}

/* From the run's first frame to the first frame after it. */
static uint64_t stack_bytes(const struct fs_walk *walk, size_t index)
{
	const struct fs_fold *fold = &walk->folding.folds.items[index];
	size_t inner = 0;
	while (index + 1 + inner < walk->folding.folds.count &&
	       fold[1 + inner].start < fold->start + fold->length)
		inner++;
	size_t round = 0;
	for (size_t i = 0; i < fold->length; i++)
		round += fs_folds_multiplicity(fold + 1, inner, fold->start + i);
	size_t first = walk->folding.kept.items[fold->start];
	size_t after = FS_MIN(first + round * fold->repeat, walk->steps.count - 1);
	uint64_t low = walk->steps.items[first].sp, high = walk->steps.items[after].sp;
	return high > low ? high - low : 0;
}

static struct fs_error *encode_stack(struct encoder *encoder, struct fs_frame_table *table,
				     Fs__Thread *thread)
{
	const struct fs_folding *folding = &encoder->walk->folding;
	struct fs_stack stack = { .end = encoder->walk->end };
	FS_NEED(FS_ARENA_NEW(&encoder->arena, stack.frames, count_frames(encoder, 0, folding->kept.count)) &&
		FS_ARENA_NEW(&encoder->arena, stack.folds, folding->folds.count));
	FS_ARRAY_EACH(position, &folding->kept) {
		const struct chain *chain = encoder->chains.items[*position];
		for (size_t i = 0; i < chain->count; i++)
			stack.frames[stack.frame_count++] = &chain->frames[i];
	}
	FS_ARRAY_EACH(fold, &folding->folds)
		stack.folds[stack.fold_count++] = (struct fs_fold){
			(uint32_t)count_frames(encoder, 0, fold->start),
			(uint32_t)count_frames(encoder, fold->start, fold->start + fold->length), fold->repeat
		};
	FS_TRY(fs_stack_encode(table, &stack, &thread->stack));
	for (size_t i = 0; i < stack.fold_count; i++)
		thread->stack->folds[i]->stack_bytes = stack_bytes(encoder->walk, i);

	thread->omitted_at = (uint32_t)count_frames(encoder, 0, encoder->gap.at);
	thread->omitted_frames = 0;
	for (size_t i = encoder->gap.from; i < encoder->gap.to; i++)
		thread->omitted_frames += encoder->chains.items[i]->count;
	return NULL;
}

static struct fs_error *encode_place(struct fs_arena *arena, const struct fs_step *step,
				     const struct fs_target *target, bool is_inlined, Fs__Place **ret)
{
	Fs__Place *place;
	FS_NEED(FS_MESSAGE_NEW(arena, place, place));
	FS_NEED(is_inlined || !*step->site->variant ||
		(place->variant = fs_arena_strdup(arena, step->site->variant)));
	place->address = step->address;
	place->sp = step->sp;
	/* A return address may be the first byte beyond its mapping. */
	const struct fs_mapping *mapping = fs_target_find(target, step->address);
	if (!mapping || mapping->module != step->site->module)
		mapping = fs_target_find(target, step->address - 1);
	if (step->site->module && mapping && mapping->has_bias) {
		place->file_address = step->address - mapping->bias;
		/* An inlined function has no start to count from. */
		if (step->site->function_start && !is_inlined)
			place->offset = place->file_address - step->site->function_start;
	} else if (step->site->find_line) {
		place->offset = step->address - step->site->function_start;
	}
	*ret = place;
	return NULL;
}

static struct fs_error *encode_places(const struct encoder *encoder, struct fs_arena *arena,
				      const struct fs_target *target, Fs__Thread *thread)
{
	const struct fs_walk *walk = encoder->walk;
	FS_NEED(FS_ARENA_NEW(arena, thread->places, thread->stack->n_frames));
	thread->n_places = 0;
	FS_ARRAY_EACH(position, &walk->folding.kept) {
		const struct chain *chain = encoder->chains.items[*position];
		for (size_t i = 0; i < chain->count; i++)
			FS_TRY(encode_place(arena, &walk->steps.items[*position], target,
					    chain->frames[i].flags & FS_FRAME_INLINED,
					    &thread->places[thread->n_places++]));
	}
	return NULL;
}

struct fs_error *fs_thread_encode_whole(struct fs_frame_table *table, struct fs_walk *walk,
					const struct fs_target *target, const struct fs_thread_shape *shape,
					Fs__Thread *thread)
{
	FS_AUTO(encoder)
	struct encoder encoder = { .walk = walk, .with_source = true, .depth = shape->depth };
	size_t count = SIZE_MAX;
	FS_TRY(fs_walk_add_tail_calls(walk, target));
	FS_TRY(find_chains(&encoder));
	enum reduction reduction = !shape->frames_max ? ABRIDGED : shape->no_fold ? UNFOLDED : FOLDED;
	for (; reduction <= ABRIDGED && count > shape->frames_max; reduction++)
		FS_TRY(reduce(&encoder, reduction, &count));
	if (count > FS_MAX(shape->frames_max, FS_STACK_FRAMES_MAX)) {
		encoder.with_source = false;
		FS_TRY(find_chains(&encoder));
		FS_TRY(reduce(&encoder, ABRIDGED, &count));
	}
	FS_TRY(encode_stack(&encoder, table, thread));
	return encode_places(&encoder, table->arena, target, thread);
}

struct fs_error *fs_thread_encode(struct fs_frame_table *table, struct fs_walk *walk,
				  const struct fs_target *target, Fs__Thread *thread)
{
	return fs_thread_encode_whole(table, walk, target, &(struct fs_thread_shape){ 0 }, thread);
}

struct fs_error *fs_exception_encode(struct fs_frame_table *table, const struct fs_exception *exception,
				     const struct fs_target *target, Fs__Exception **ret)
{
	FS_NEED(FS_MESSAGE_NEW(table->arena, *ret, exception) &&
		((*ret)->type = fs_text_clean(table->arena, exception->type, FS_WORDS_MAX)) &&
		((*ret)->message = fs_text_clean(table->arena, exception->message, FS_WORDS_MAX)));
	(*ret)->depth = exception->depth;
	FS_AUTO(walk) struct fs_walk walk = { .end = exception->is_trace_cut ? FS_END_DEPTH : FS_END_ROOT };
	for (size_t i = 0; i < exception->trace_count; i++)
		FS_NEED(fs_array_push(&walk.steps, exception->trace[i]));
	Fs__Thread thread = FS__THREAD__INIT;
	if (walk.steps.count)
		FS_TRY(fs_thread_encode(table, &walk, target, &thread));
	(*ret)->stack = thread.stack;
	return NULL;
}
