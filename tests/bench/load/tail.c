/* The stacks that a recording is too short to have met: how often they come, and what they look like. */
#include <math.h>

#include "tests/bench/load/service.h"

/* The chance once / n that one more sample is new falls with the slope 2 * twice / once on logarithmic axes.
 */
void fs_load_tail_fit(struct fs_load_tail *tail)
{
	double once = (double)tail->once;
	double b = fmin(fmax(1 - 2 * (double)tail->twice / fmax(once, 1), 0.1), 0.9);
	tail->exponent = b;
	tail->first = once * pow(b * tgamma(1 - b) * pow((1 - b) / b, b), -1 / (1 - b));
}

/* The chance of a place in the tail falls as a power of it. The recorded stacks have the first places. */
uint64_t fs_load_tail_draw(const struct fs_load_service *service, uint64_t random)
{
	const struct fs_load_tail *tail = &service->stack_tail;
	double b = tail->exponent, unit = (double)((random >> 11) + 1) * 0x1p-53;
	uint64_t place = (uint64_t)fmin(tail->first * (pow(unit, -b / (1 - b)) - 1), 0x1p48);
	return place < service->rare.count ? service->rare.items[place]
					   : service->stacks.count + place - service->rare.count;
}

/* How many more of `tail`'s things than were recorded there are, by the time that so many stacks are known.
 */
static uint64_t count_further(const struct fs_load_service *service, const struct fs_load_tail *tail,
			      uint64_t rank)
{
	const struct fs_load_tail *stacks = &service->stack_tail;
	double growth = 1 + (double)(rank - stacks->distinct) * stacks->exponent / (double)stacks->once;
	return (uint64_t)fmin((double)tail->once / tail->exponent *
				      (pow(growth, tail->exponent / stacks->exponent) - 1),
			      0x1p48);
}

/* Those below the number of rare stacks are theirs. */
static uint64_t path_of(const struct fs_load_service *service, uint64_t rank)
{
	return fs_load_mix(rank) % (service->rare.count + count_further(service, &service->path_tail, rank));
}

static const struct fs_load_stack *pick_rare(const struct fs_load_service *service, uint64_t number)
{
	return &service->stacks.items[service->rare.items[number % service->rare.count]];
}

const struct fs_load_stack *fs_load_base(const struct fs_load_service *service, uint64_t rank)
{
	return rank < service->stacks.count ? &service->stacks.items[rank]
					    : pick_rare(service, path_of(service, rank));
}

size_t fs_load_kernel_depth(const struct fs_stack *stack)
{
	size_t depth = 0;
	while (depth + 1 < stack->frame_count && fs_frame_is_kernel(stack->frames[depth]))
		depth++;
	return depth;
}

/* To another line or instruction of its function. */
static struct fs_error *move_frame(uint64_t distance, struct fs_arena *arena, const struct fs_frame **frame)
{
	struct fs_frame *moved = fs_arena_copy(arena, *frame, sizeof *moved);
	FS_NEED(moved);
	if (fs_frame_is_named(moved))
		moved->line += (uint32_t)distance;
	else
		moved->address += distance;
	*frame = moved;
	return fs_frame_seal(moved);
}

static void append(struct fs_stack *stack, const struct fs_frame *const *frames, size_t count)
{
	memcpy(stack->frames + stack->frame_count, frames, count * sizeof(void *));
	stack->frame_count += count;
}

/*
 * Made of rare stacks: the kernel's frames of one, over the program's frames of another. A new path has the
 * inner end of a third in place of its own. The innermost of the program's frames is moved.
 */
struct fs_error *fs_load_build(const struct fs_load_service *service, uint64_t rank, struct fs_arena *arena,
			       struct fs_stack *ret)
{
	const struct fs_stack *base = &fs_load_base(service, rank)->stack;
	*ret = *base;
	if (rank < service->stacks.count)
		return NULL;
	uint64_t path = path_of(service, rank), random = fs_load_mix(~rank);
	const struct fs_stack *above = &pick_rare(service, random)->stack,
			      *end = &pick_rare(service, fs_load_mix(path))->stack;
	size_t kernel = fs_load_kernel_depth(above), from = fs_load_kernel_depth(end);
	size_t grafted = path < service->rare.count ? 0 : FS_MIN(1 + path % 3, end->frame_count - from);
	size_t dropped = FS_MIN(fs_load_kernel_depth(base) + grafted,
				base->fold_count ? base->folds[0].start : base->frame_count);
	FS_NEED(FS_ARENA_NEW(arena, ret->frames, kernel + grafted + base->frame_count) &&
		FS_ARENA_NEW(arena, ret->folds, ret->fold_count));
	ret->frame_count = 0;
	append(ret, above->frames, kernel);
	append(ret, end->frames + from, grafted);
	append(ret, base->frames + dropped, base->frame_count - dropped);
	for (size_t i = 0; i < base->fold_count; i++) {
		ret->folds[i] = base->folds[i];
		ret->folds[i].start += (uint32_t)(kernel + grafted - dropped);
	}
	uint64_t distances =
		2 + count_further(service, &service->frame_tail, rank) / service->frame_tail.distinct;
	return move_frame((random >> 32) % distances, arena, &ret->frames[kernel]);
}
