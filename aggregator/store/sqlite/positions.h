/* A number for each of the store's stack IDs, 0 at first. Only the pages that are touched cost memory. */
#pragma once

#include "aggregator/store/sqlite/tables.h"

/* Zeroed, it is empty. */
struct fs_positions {
	uint32_t *of_stack;
	size_t count;
};

/* It stays fit for use. */
void fs_positions_fini(struct fs_positions *positions);
/* Makes `of_stack` reach that stack, which may move it. FS_GONE if the store has no ID as high. */
FS_MUST_CHECK struct fs_error *fs_positions_reach(struct fs_positions *positions, struct fs_db *db,
						  uint64_t stack);
