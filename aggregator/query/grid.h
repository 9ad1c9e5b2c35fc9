/* Sums of samples in a table that is mostly empty, such as that of hosts and functions. */
#pragma once

#include "common/base/array.h"
#include "common/base/error.h"

struct fs_weight {
	uint64_t samples, ns;
	double squares; /* the sum of each sample's squared weight, from which its noise follows */
};

static inline void fs_weight_add(struct fs_weight *sum, struct fs_weight more)
{
	sum->samples += more.samples;
	sum->ns += more.ns;
	sum->squares += more.squares;
}

struct fs_grid_cell {
	uint32_t row, column;
	struct fs_weight weight;
	uint32_t hosts, last_host; /* the caller's to count */
};

/* Zeroed, it is empty. The caller may reorder the cells once all are in. */
struct fs_grid {
	FS_ARRAY(struct fs_grid_cell) cells;
	uint32_t *slots; /* a position in `cells`, plus one */
	size_t slot_count;
};

/* Finds the cell, or adds an empty one, which lasts until the next call. NULL when memory runs out. */
struct fs_grid_cell *fs_grid_at(struct fs_grid *grid, uint32_t row, uint32_t column);
FS_MUST_CHECK struct fs_error *fs_grid_add(struct fs_grid *grid, uint32_t row, uint32_t column,
					   struct fs_weight weight);
void fs_grid_fini(struct fs_grid *grid);
#define fs_cleanup_grid fs_grid_fini
