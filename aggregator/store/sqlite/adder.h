/* Sums the counts of up to 64 hosts in one step, so that one word tells which of them have a stack. */
#pragma once

#include "aggregator/store/sqlite/positions.h"
#include "aggregator/store/sqlite/series.h"

/* The series of one host. */
struct fs_member {
	const struct fs_series *series;
	struct fs_sampled_time *times; /* one for each. Adders on other threads may have the same. */
	size_t count;
};

/* Zeroed, it is empty. Its rows are kept for the next use. */
struct fs_group_sum {
	FS_ARRAY(struct fs_sum) rows;
	size_t members_done;
	uint64_t sampled_hosts, by_ptrace, lost;
	int64_t unsampled_ns;
};

/* For one thread. Zeroed, with the first three fields set, it is ready for use. */
struct fs_adder {
	struct fs_long_read read;
	const struct fs_slicing *steps; /* may be NULL */
	const struct fs_thinning *range;

	struct fs_bare_counts counts;
	struct fs_positions positions; /* of each stack's row, plus one */
};

void fs_cleanup_adder(struct fs_adder *adder);
/*
 * Replaces the content of `out` by the sum of the members from `first` on. It stops before `count` if the
 * rows get too many. Afterwards it holds no snapshot.
 */
FS_MUST_CHECK struct fs_error *fs_adder_sum(struct fs_adder *adder, const struct fs_member *members,
					    size_t first, size_t count, size_t step,
					    struct fs_group_sum *out);
