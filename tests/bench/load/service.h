/* One recorded service: its stacks, their shares, and the long tail that follows from them. */
#pragma once

#include "proto/ingest.pb-c.h"
#include "proto/labels.h"
#include "proto/stacks.h"

struct fs_load_stack {
	struct fs_hash hash;
	struct fs_stack stack; /* its folds have their repeats */
	uint64_t samples, used, size;
	uint32_t thread; /* of its last sample */
};

struct fs_load_sample {
	uint32_t stack, thread;
};

/*
 * What was seen once in a recording stands for all that is rarer (Good and Turing). After n samples, the
 * rate of new things has fallen as n^(exponent - 1).
 */
struct fs_load_tail {
	uint64_t distinct, once, twice;
	double exponent;
	double first; /* the rank at which a power law begins that finds new things at that rate */
};

/* Zeroed, it is empty. */
struct fs_load_service {
	Fs__Workload *workload;
	Fs__Footprint *footprint;
	const char *threads[FS_PROFILE_THREADS_MAX];
	size_t thread_count;
	FS_ARRAY(struct fs_load_stack) stacks;
	FS_ARRAY(struct fs_load_sample) samples;
	FS_ARRAY(uint32_t) rare; /* the stacks that were seen once */
	/* A path is what a flame graph shows of a stack: its functions, without the kernel's. */
	struct fs_load_tail stack_tail, path_tail, frame_tail;
};

/* recording.c. `dir` has the service's spool files. */
FS_MUST_CHECK struct fs_error *fs_load_service_read(const char *dir, struct fs_arena *arena,
						    struct fs_load_service *out);
void fs_load_service_fini(struct fs_load_service *service);

/* tail.c. A rank is a position in `stacks`, or lies beyond them and names a stack of the tail. */
void fs_load_tail_fit(struct fs_load_tail *tail);
/* The rank that takes the place of a stack that was seen once. */
uint64_t fs_load_tail_draw(const struct fs_load_service *service, uint64_t random);
/* The recorded stack whose thread, depth and outer frames one of the tail has. */
const struct fs_load_stack *fs_load_base(const struct fs_load_service *service, uint64_t rank);
/* How many of its innermost frames are the kernel's. The last is never counted. */
size_t fs_load_kernel_depth(const struct fs_stack *stack);
/* Borrows from the service. */
FS_MUST_CHECK struct fs_error *fs_load_build(const struct fs_load_service *service, uint64_t rank,
					     struct fs_arena *arena, struct fs_stack *ret);

/* SplitMix64: the same number always gives the same bits. */
static inline uint64_t fs_load_mix(uint64_t value)
{
	value += UINT64_C(0x9e3779b97f4a7c15);
	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}
