/* The groups into which a filter's `by` sorts samples. */
#pragma once

#include "aggregator/query/scan.h"

/* Zeroed, with `scan` set, it is ready for use. */
struct fs_grouping {
	const struct fs_scan *scan;
	FS_ARRAY(const char *) names; /* by number; "" is the group of the samples that have no such thing */

	size_t kind;
	struct fs_map numbers;
	const char *last_name; /* most rows are in the group of the one before */
	uint32_t last_number;
};

FS_MUST_CHECK struct fs_error *fs_grouping_find(struct fs_grouping *grouping,
						const struct fs_profile_slice *slice,
						const struct fs_slice_row *row, uint32_t *ret);
/* After the scan. FS_USAGE: `by` is the key of no label in the fleet, so probably a slip. */
FS_MUST_CHECK struct fs_error *fs_grouping_check(const struct fs_grouping *grouping);
void fs_grouping_fini(struct fs_grouping *grouping);
