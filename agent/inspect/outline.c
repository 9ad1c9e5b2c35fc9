#include "agent/inspect/outline.h"

#include "agent/crash/thread.h"
#include "agent/symbols/kernel_frames.h"

enum {
	DEPTH_MAX = 250000
};

void fs_outline_fini(struct fs_outline *outline)
{
	fs_array_fini(&outline->frames);
}

void fs_outliner_fini(struct fs_outliner *outliner)
{
	fs_map_fini(&outliner->frames);
	fs_map_fini(&outliner->functions);
	fs_walk_fini(&outliner->walk);
	fs_arena_fini(&outliner->arena);
}

static struct fs_error *intern_function(struct fs_outliner *outliner, const struct fs_frame *frame,
					const struct fs_outline_frame **ret)
{
	struct fs_frame bare = *frame;
	bare.line = 0;
	bare.address = bare.function_start;
	bare.file = ""; /* a function may have lines in several */
	FS_TRY(fs_frame_seal(&bare));
	struct fs_outline_frame *known =
		fs_map_put(&outliner->functions, &bare.hash, sizeof bare.hash, sizeof *known, NULL);
	FS_NEED(known);
	if (!known->frame) {
		bare.file = frame->file;
		FS_TRY(fs_frame_seal(&bare));
		FS_NEED(known->frame = fs_frame_dup(&outliner->arena, &bare));
		known->function = known;
	}
	*ret = known;
	return NULL;
}

static struct fs_error *intern(struct fs_outliner *outliner, struct fs_frame frame,
			       const struct fs_outline_frame **ret)
{
	FS_TRY(fs_frame_seal(&frame));
	struct fs_outline_frame *known =
		fs_map_put(&outliner->frames, &frame.hash, sizeof frame.hash, sizeof *known, NULL);
	FS_NEED(known);
	if (!known->frame) {
		FS_TRY(intern_function(outliner, &frame, &known->function));
		FS_NEED(known->frame = fs_frame_dup(&outliner->arena, &frame));
	}
	*ret = known;
	return NULL;
}

static struct fs_error *add_kernel_frames(struct fs_outliner *outliner, const char *text,
					  struct fs_outline *out)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_stack stack;
	FS_TRY(fs_kernel_stack_parse(&arena, text, &stack));
	for (size_t i = 0; i < stack.frame_count; i++) {
		const struct fs_outline_frame *frame = NULL;
		FS_TRY(intern(outliner, *stack.frames[i], &frame));
		FS_NEED(fs_array_push(&out->frames, frame));
	}
	return NULL;
}

struct fs_error *fs_outline_take(struct fs_outliner *outliner, struct fs_remains *remains,
				 const struct fs_capture_thread *thread, const char *kernel_stack,
				 struct fs_outline *out)
{
	static const struct fs_thread_shape flat = { .no_fold = true,
						     .depth = DEPTH_MAX,
						     .frames_max = FS_INSPECTED_FRAMES_MAX };
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(frame_table) struct fs_frame_table table = { .arena = &arena };
	Fs__Thread message = FS__THREAD__INIT;
	FS_TRY(fs_remains_walk(remains, thread, NULL, &outliner->walk));
	FS_TRY(fs_thread_encode_whole(&table, &outliner->walk, &remains->target, &flat, &message));

	const struct fs_outline_frame **known;
	FS_NEED(FS_ARENA_NEW(&arena, known, table.frames.count));
	for (size_t i = 0; i < table.frames.count; i++)
		FS_TRY(intern(outliner, fs_frame_view(table.frames.items[i]), &known[i]));
	out->frames.count = 0;
	out->end = message.stack->end;
	if (kernel_stack)
		FS_TRY(add_kernel_frames(outliner, kernel_stack, out));
	for (size_t i = 0; i < message.stack->n_frames; i++)
		FS_NEED(fs_array_push(&out->frames, known[message.stack->frames[i]]));
	return NULL;
}

static const struct fs_outline_frame *agree(const struct fs_outline_frame *a,
					    const struct fs_outline_frame *b)
{
	return a == b ? a : a->function;
}

struct fs_error *fs_outline_intersect(struct fs_outline *common, const struct fs_outline *outline,
				      bool is_first)
{
	if (is_first || (common->end != FS_END_ROOT && outline->end == FS_END_ROOT)) {
		common->frames.count = 0;
		common->end = outline->end;
		FS_ARRAY_EACH(frame, &outline->frames)
			FS_NEED(fs_array_push(&common->frames, *frame));
		return NULL;
	}
	if (common->end == FS_END_ROOT && outline->end != FS_END_ROOT)
		return NULL;
	const struct fs_outline_frame **ours = common->frames.items, **theirs = outline->frames.items;
	size_t at = common->frames.count;
	for (size_t other = outline->frames.count;
	     at && other && ours[at - 1]->function == theirs[other - 1]->function;) {
		at--;
		ours[at] = agree(ours[at], theirs[--other]);
	}
	common->frames.count -= at;
	if (at)
		memmove(ours, ours + at, common->frames.count * sizeof(void *));
	return NULL;
}

struct fs_error *fs_outline_fold(struct fs_outliner *outliner, const struct fs_outline *outline,
				 struct fs_arena *arena, struct fs_folded_outline *ret)
{
	struct fs_walk *walk = &outliner->walk;
	walk->keys.count = 0;
	FS_ARRAY_EACH(frame, &outline->frames)
		FS_NEED(fs_array_push(&walk->keys, fs_hash_short(&(*frame)->function->frame->hash)));
	FS_TRY(fs_fold(walk->keys.items, walk->keys.count, &walk->folding));

	size_t count = FS_MIN(walk->folding.kept.count, FS_STACK_FRAMES_MAX);
	*ret = (struct fs_folded_outline){ .frame_count = count,
					   .end = count < walk->folding.kept.count ? FS_END_DEPTH
										   : outline->end };
	FS_NEED(FS_ARENA_NEW(arena, ret->frames, count) &&
		FS_ARENA_NEW(arena, ret->folds, walk->folding.folds.count));
	FS_AUTO(buffer) struct fs_buffer key = { 0 };
	fs_buffer_put_varint(&key, ret->end);
	fs_buffer_put_varint(&key, count);
	for (size_t i = 0; i < count; i++) {
		ret->frames[i] = outline->frames.items[walk->folding.kept.items[i]];
		fs_buffer_append(&key, &ret->frames[i]->function, sizeof(void *));
	}
	FS_ARRAY_EACH(fold, &walk->folding.folds) {
		if (fold->start + fold->length > count)
			break;
		ret->folds[ret->fold_count++] = *fold;
		fs_buffer_put_varint(&key, fold->start);
		fs_buffer_put_varint(&key, fold->length);
		for (size_t i = fold->start; i < fold->start + fold->length; i++)
			ret->frames[i] = ret->frames[i]->function; /* the rounds may differ in their lines */
	}
	ret->key = fs_hash_bytes(key.data, key.size);
	return fs_buffer_check(&key);
}

void fs_outline_merge(struct fs_folded_outline *into, const struct fs_folded_outline *other)
{
	for (size_t i = 0; i < FS_MIN(into->frame_count, other->frame_count); i++)
		into->frames[i] = agree(into->frames[i], other->frames[i]);
	for (size_t i = 0; i < FS_MIN(into->fold_count, other->fold_count); i++)
		into->folds[i].repeat = FS_MAX(into->folds[i].repeat, other->folds[i].repeat);
}

struct fs_error *fs_outline_encode(struct fs_frame_table *table, const struct fs_folded_outline *outline,
				   Fs__Stack **ret)
{
	FS_AUTO(free) const struct fs_frame **frames = calloc(outline->frame_count + 1, sizeof(void *));
	FS_NEED(frames);
	for (size_t i = 0; i < outline->frame_count; i++)
		frames[i] = outline->frames[i]->frame;
	return fs_stack_encode(table,
			       &(struct fs_stack){ frames, outline->frame_count, outline->folds,
						   outline->fold_count, outline->end },
			       ret);
}
