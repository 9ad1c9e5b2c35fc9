/* A stack that is long even when folded loses its middle. What is lost is counted, never estimated. */
#pragma once

#include "common/stack/fold.h"

enum {
	FS_ABRIDGED_END_MAX = 1024, /* frames that stay at each end, a cycle that straddles the edge aside */
	FS_ABRIDGED_SIGHTINGS = 8,  /* of each frame at each end, so that what recurs is seen to recur */
};

/* Positions [from, to) of the unfolded stack stood before kept frame `at`. Zeroed, nothing is lost. */
struct fs_gap {
	size_t at, from, to;
};

/*
 * Removes from `folding`, which was made of `keys`, the part that only repeats frames which are shown at the
 * ends, such as a recursion whose rounds differ. Removes more if the ends would be too long.
 */
FS_MUST_CHECK struct fs_error *fs_abridge(const uint64_t *keys, struct fs_folding *folding,
					  struct fs_gap *ret);
