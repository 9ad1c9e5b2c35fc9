#include "proto/stacks.h"

void fs_frame_table_fini(struct fs_frame_table *table)
{
	fs_array_fini(&table->frames);
	fs_map_fini(&table->index_by_hash);
}

struct fs_error *fs_frame_table_export(const struct fs_frame_table *table, Fs__Frame ***ret_frames,
				       size_t *ret_count)
{
	FS_NEED(*ret_frames = fs_arena_copy(table->arena, table->frames.items,
					    table->frames.count * sizeof(void *)));
	*ret_count = table->frames.count;
	return NULL;
}

Fs__Frame *fs_frame_encode(struct fs_arena *arena, const struct fs_frame *frame)
{
	const struct fs_frame *copy = fs_frame_dup(arena, frame);
	Fs__Frame *message = NULL;
	if (!copy || !FS_MESSAGE_NEW(arena, message, frame))
		return NULL;
	message->function = copy->function;
	message->module = copy->module;
	message->runtime = copy->runtime;
	message->file = copy->file;
	message->line = copy->line;
	message->flags = copy->flags;
	message->build_id = fs_bytes(copy->build_id, copy->build_id_size);
	message->address = copy->address;
	message->function_start = copy->function_start;
	return message;
}

static struct fs_error *intern(struct fs_frame_table *table, const struct fs_frame *frame,
			       uint32_t *ret_index)
{
	bool added = false;
	uint32_t *index =
		fs_map_put(&table->index_by_hash, &frame->hash, sizeof frame->hash, sizeof *index, &added);
	FS_NEED(index);
	if (added) {
		*index = (uint32_t)table->frames.count;
		Fs__Frame *message = fs_frame_encode(table->arena, frame);
		if (!message || !fs_array_push(&table->frames, message)) {
			fs_map_remove(&table->index_by_hash, index);
			return &fs_error_nomem;
		}
	}
	*ret_index = *index;
	return NULL;
}

struct fs_error *fs_stack_encode(struct fs_frame_table *table, const struct fs_stack *stack, Fs__Stack **ret)
{
	Fs__Stack *message;
	FS_NEED(FS_MESSAGE_NEW(table->arena, message, stack) &&
		FS_ARENA_NEW(table->arena, message->frames, stack->frame_count) &&
		FS_ARENA_NEW(table->arena, message->folds, stack->fold_count));
	message->n_frames = stack->frame_count;
	message->n_folds = stack->fold_count;
	message->end = stack->end;
	for (size_t i = 0; i < stack->frame_count; i++)
		FS_TRY(intern(table, stack->frames[i], &message->frames[i]));
	for (size_t i = 0; i < stack->fold_count; i++) {
		FS_NEED(FS_MESSAGE_NEW(table->arena, message->folds[i], fold));
		message->folds[i]->start = stack->folds[i].start;
		message->folds[i]->length = stack->folds[i].length;
		message->folds[i]->repeat = stack->folds[i].repeat;
	}
	*ret = message;
	return NULL;
}

struct fs_frame fs_frame_view(const Fs__Frame *message)
{
	return (struct fs_frame){
		.function = message->function,
		.module = message->module,
		.runtime = message->runtime,
		.file = message->file,
		.line = message->line,
		.flags = message->flags,
		.build_id = message->build_id.data,
		.build_id_size = message->build_id.len,
		.address = message->address,
		.function_start = message->function_start,
	};
}

struct fs_error *fs_frames_decode(struct fs_arena *arena, Fs__Frame *const *messages, size_t count,
				  struct fs_frame **ret)
{
	struct fs_frame *frames;
	FS_NEED(FS_ARENA_NEW(arena, frames, count));
	for (size_t i = 0; i < count; i++) {
		frames[i] = fs_frame_view(messages[i]);
		if (frames[i].build_id_size > FS_BUILD_ID_MAX ||
		    strlen(frames[i].function) > FS_FUNCTION_MAX || strlen(frames[i].module) > FS_MODULE_MAX)
			return fs_error_new(FS_MALFORMED,
					    "frame %zu has an overlong function, module or build ID", i);
		FS_TRY(fs_frame_seal(&frames[i]));
	}
	*ret = frames;
	return NULL;
}

static struct fs_error *decode_shape(struct fs_arena *arena, const Fs__Stack *message, size_t frames_max,
				     struct fs_stack *ret)
{
	if (!message || message->n_frames > frames_max)
		return fs_error_new(FS_MALFORMED, "a stack is absent or has over %zu frames", frames_max);
	struct fs_stack stack = { .frame_count = message->n_frames,
				  .fold_count = message->n_folds,
				  .end = message->end };
	FS_NEED(FS_ARENA_NEW(arena, stack.frames, stack.frame_count) &&
		FS_ARENA_NEW(arena, stack.folds, stack.fold_count));
	for (size_t i = 0; i < stack.fold_count; i++) {
		const Fs__Fold *fold = message->folds[i];
		stack.folds[i] = (struct fs_fold){ fold->start, fold->length, fold->repeat };
	}
	if (!fs_folds_are_valid(stack.folds, stack.fold_count, stack.frame_count))
		return fs_error_new(FS_MALFORMED, "the folds of a stack overlap or lie outside it");
	*ret = stack;
	return NULL;
}

struct fs_error *fs_stack_decode_shape(struct fs_arena *arena, const Fs__Stack *message, struct fs_stack *ret)
{
	return decode_shape(arena, message, FS_STACK_FRAMES_MAX, ret);
}

static struct fs_error *find_frames(const Fs__Stack *message, const struct fs_frame *frames,
				    size_t frame_count, struct fs_stack *stack)
{
	for (size_t i = 0; i < stack->frame_count; i++) {
		if (message->frames[i] >= frame_count)
			return fs_error_new(FS_MALFORMED, "a stack uses frame %u of %zu", message->frames[i],
					    frame_count);
		stack->frames[i] = &frames[message->frames[i]];
	}
	return NULL;
}

struct fs_error *fs_stack_decode(struct fs_arena *arena, const Fs__Stack *message,
				 const struct fs_frame *frames, size_t frame_count, struct fs_stack *ret)
{
	FS_TRY(fs_stack_decode_shape(arena, message, ret));
	return find_frames(message, frames, frame_count, ret);
}

static struct fs_error *check_places(const Fs__Thread *thread, const struct fs_stack *stack)
{
	if (thread->n_places != stack->frame_count)
		return fs_error_new(FS_MALFORMED, "thread %u has %zu places for %zu frames", thread->tid,
				    thread->n_places, stack->frame_count);
	return NULL;
}

struct fs_error *fs_thread_decode(struct fs_arena *arena, const Fs__Thread *thread,
				  const struct fs_frame *frames, size_t frame_count, struct fs_stack *ret)
{
	FS_TRY(fs_stack_decode(arena, thread->stack, frames, frame_count, ret));
	return check_places(thread, ret);
}

struct fs_error *fs_inspected_thread_decode(struct fs_arena *arena, const Fs__Thread *thread,
					    const struct fs_frame *frames, size_t frame_count,
					    struct fs_stack *ret)
{
	FS_TRY(decode_shape(arena, thread->stack, FS_INSPECTED_FRAMES_MAX, ret));
	FS_TRY(find_frames(thread->stack, frames, frame_count, ret));
	return check_places(thread, ret);
}
