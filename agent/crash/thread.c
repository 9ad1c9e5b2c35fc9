#include "agent/crash/thread.h"

/* Moves a position back until it splits no cycle. */
static size_t outside_folds(const struct fs_stack *stack, size_t position)
{
	for (size_t i = 0; i < stack->fold_count && stack->folds[i].start < position; i++)
		if (position < stack->folds[i].start + stack->folds[i].length)
			return stack->folds[i].start;
	return position;
}

static void omit_middle(struct fs_walk *walk, struct fs_stack *stack, Fs__Thread *thread)
{
	if (stack->frame_count <= 2 * FS_THREAD_END_FRAMES + FS_CYCLE_MAX)
		return;
	size_t from = outside_folds(stack, FS_THREAD_END_FRAMES);
	size_t to = outside_folds(stack, stack->frame_count - FS_THREAD_END_FRAMES);
	uint32_t *kept = walk->folding.kept.items;
	thread->omitted_at = (uint32_t)from;
	thread->omitted_frames = kept[to] - kept[from];

	memmove(&kept[from], &kept[to], (stack->frame_count - to) * sizeof *kept);
	memmove(&stack->frames[from], &stack->frames[to], (stack->frame_count - to) * sizeof(void *));
	stack->frame_count -= to - from;
	size_t count = 0;
	for (size_t i = 0; i < stack->fold_count; i++) {
		struct fs_fold fold = stack->folds[i];
		if (fold.start >= from && fold.start < to)
			continue;
		fold.start -= fold.start >= to ? (uint32_t)(to - from) : 0;
		stack->folds[count++] = fold;
	}
	stack->fold_count = count;
}

/* From the run's first frame to the first frame after it. */
static uint64_t stack_bytes(const struct fs_walk *walk, const struct fs_stack *stack, size_t index)
{
	const struct fs_fold *fold = &stack->folds[index];
	size_t inner = 0;
	while (index + 1 + inner < stack->fold_count && fold[1 + inner].start < fold->start + fold->length)
		inner++;
	size_t round = 0;
	for (size_t i = 0; i < fold->length; i++)
		round += fs_folds_multiplicity(fold + 1, inner, fold->start + i);
	size_t first = walk->folding.kept.items[fold->start];
	size_t after = FS_MIN(first + round * fold->repeat, walk->steps.count - 1);
	uint64_t low = walk->steps.items[first].sp, high = walk->steps.items[after].sp;
	return high > low ? high - low : 0;
}

static struct fs_error *encode_place(struct fs_arena *arena, const struct fs_step *step,
				     const struct fs_target *target, Fs__Place **ret)
{
	Fs__Place *place;
	FS_NEED(FS_MESSAGE_NEW(arena, place, place));
	FS_NEED(!*step->site->variant || (place->variant = fs_arena_strdup(arena, step->site->variant)));
	place->address = step->address;
	place->sp = step->sp;
	/* A return address may be the first byte beyond its mapping. */
	const struct fs_mapping *mapping = fs_target_find(target, step->address);
	if (!mapping || mapping->module != step->site->module)
		mapping = fs_target_find(target, step->address - 1);
	if (step->site->module && mapping && mapping->has_bias) {
		place->file_address = step->address - mapping->bias;
		place->offset =
			step->site->function_start ? place->file_address - step->site->function_start : 0;
	}
	*ret = place;
	return NULL;
}

struct fs_error *fs_thread_encode(struct fs_frame_table *table, struct fs_walk *walk,
				  const struct fs_target *target, Fs__Thread *thread)
{
	struct fs_stack stack;
	FS_TRY(fs_walk_fold(walk, true, &stack));
	omit_middle(walk, &stack, thread);
	FS_TRY(fs_stack_encode(table, &stack, &thread->stack));
	for (size_t i = 0; i < stack.fold_count; i++)
		thread->stack->folds[i]->stack_bytes = stack_bytes(walk, &stack, i);
	FS_NEED(FS_ARENA_NEW(table->arena, thread->places, stack.frame_count));
	thread->n_places = stack.frame_count;
	for (size_t i = 0; i < stack.frame_count; i++)
		FS_TRY(encode_place(table->arena, &walk->steps.items[walk->folding.kept.items[i]], target,
				    &thread->places[i]));
	return NULL;
}
