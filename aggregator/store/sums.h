/*
 * A profile in its leanest form, for answers over many hosts or much time. Stacks and frames are only
 * numbers. While a store is open, a number always means the same one, so a caller can remember what it has
 * read.
 */
#pragma once

#include "aggregator/store/records.h"

enum {
	FS_GROUP_HOSTS = 64
};

struct fs_numbered_stack {
	FS_ARRAY(uint32_t) frames; /* innermost first; a cycle stands once */
	uint32_t end;
};

struct fs_definitions {
	/* Replaces the content of `out`. */
	struct fs_error *(*read_stack)(struct fs_definitions *definitions, uint32_t number,
				       struct fs_numbered_stack *out);
	/* It is sealed, and lives in `arena`. */
	struct fs_error *(*read_frame)(struct fs_definitions *definitions, uint32_t number,
				       struct fs_arena *arena, struct fs_frame **ret);
	/* Tells that this visit will read no more, however long it takes. May be NULL. */
	struct fs_error *(*rest)(struct fs_definitions *definitions);
};

struct fs_sum {
	uint32_t stack;
	uint64_t samples, ns;
	uint64_t hosts; /* a bit for each of the group's that has the stack */
};

/* Some samples of one group of hosts, in one step. All of it lasts only for the visit. */
struct fs_sums {
	size_t group; /* A host is in one. One group's visits follow one another. */
	size_t step;
	const struct fs_sum *rows;
	size_t row_count;
	struct fs_definitions *definitions;
};

typedef struct fs_error *fs_sums_visitor(void *context, const struct fs_sums *sums);

/* When one workload on one host was sampled at one rate. */
struct fs_sampled_time {
	const Fs__Host *host;
	int64_t first, last; /* as in a slice */
	uint64_t steps;	     /* a bit for each that has samples */
};

/* Zeroed, it is empty. */
struct fs_summed_profile {
	struct fs_merged_profile totals;	/* without its stacks */
	FS_ARRAY(struct fs_sampled_time) times; /* in the order of slices */
};

static inline void fs_cleanup_summed_profile(struct fs_summed_profile *profile)
{
	fs_array_fini(&profile->times);
}
