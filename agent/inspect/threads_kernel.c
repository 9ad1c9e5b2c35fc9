#include "agent/inspect/threads_kernel.h"

#include "agent/symbols/kernel_frames.h"
#include "proto/message.h"

static struct fs_error *encode_frames(struct fs_frame_table *table, const char *text, Fs__Stack **ret)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_stack stack;
	return fs_kernel_stack_parse(&arena, text, &stack) ?: fs_stack_encode(table, &stack, ret);
}

/* Threads that are alike share one stack, so it is copied. */
static struct fs_error *append_stack(struct fs_arena *arena, Fs__Stack *stack, const Fs__Stack *outer)
{
	size_t count = stack->n_frames;
	uint32_t *frames;
	FS_NEED(FS_ARENA_NEW(arena, frames, count + outer->n_frames) &&
		FS_ARENA_NEW(arena, stack->folds, outer->n_folds));
	for (size_t i = 0; i < count + outer->n_frames; i++)
		frames[i] = i < count ? stack->frames[i] : outer->frames[i - count];
	for (size_t i = 0; i < outer->n_folds; i++) {
		FS_NEED(stack->folds[i] = fs_arena_copy(arena, outer->folds[i], sizeof *outer->folds[i]));
		stack->folds[i]->start += (uint32_t)count;
	}
	stack->frames = frames;
	stack->n_frames += outer->n_frames;
	stack->n_folds = outer->n_folds;
	stack->end = outer->end;
	return NULL;
}

struct fs_error *fs_thread_add_kernel_frames(struct fs_frame_table *table, const char *text,
					     Fs__InspectedThread *inspected)
{
	Fs__Thread *thread = inspected->thread;
	Fs__Stack *stack = NULL;
	FS_TRY(encode_frames(table, text, &stack));
	uint32_t count = (uint32_t)stack->n_frames;
	FS_TRY(append_stack(table->arena, stack, thread->stack));
	Fs__Place **places, *nowhere;
	FS_NEED(FS_ARENA_NEW(table->arena, places, count + thread->n_places) &&
		FS_MESSAGE_NEW(table->arena, nowhere, place));
	for (size_t i = 0; i < count + thread->n_places; i++)
		places[i] = i < count ? nowhere : thread->places[i - count];
	thread->stack = stack;
	thread->places = places;
	thread->n_places += count;
	thread->omitted_at += thread->omitted_frames ? count : 0;
	for (size_t i = 0; i < inspected->n_variables; i++)
		inspected->variables[i]->frame += count;
	return NULL;
}
