/* Address ranges, of which a later one ends every earlier one that it touches. Zeroed, it is empty. */
#pragma once

#include "common/base/array.h"

enum {
	FS_RANGES_MAX = 128 * 1024 /* beyond this the oldest are forgotten */
};

struct fs_range {
	uint64_t start;
	uint64_t serial; /* rises from one range to the next */
	uint32_t size;
	uint32_t replaced_in; /* the round in which it took another's place; 0 if it did not */
};

struct fs_ranges {
	/* Each is in order and has no overlaps. A size of 0 marks a settled one that has ended. */
	FS_ARRAY(struct fs_range) settled, recent;
};

/* `size` is above 0, and the range does not wrap. False when memory runs out: then free them all. */
bool fs_ranges_add(struct fs_ranges *ranges, struct fs_range range, uint32_t round);
/* NULL if none holds `address`. It lasts until the next addition. */
const struct fs_range *fs_ranges_find(const struct fs_ranges *ranges, uint64_t address);
void fs_ranges_fini(struct fs_ranges *ranges);
