/* An fs_map would take twice the memory, and an allocation for each cell. */
#include "aggregator/query/grid.h"

#include "common/base/meter.h"
#include "common/stack/fold.h"

enum {
	SLOTS_MIN = 256
};

static uint32_t *find_slot(const struct fs_grid *grid, uint32_t row, uint32_t column)
{
	for (uint64_t at = fs_fold_mix(fs_fold_mix(0, row), column);; at++) {
		uint32_t *slot = &grid->slots[at & (grid->slot_count - 1)];
		if (!*slot)
			return slot;
		const struct fs_grid_cell *cell = &grid->cells.items[*slot - 1];
		if (cell->row == row && cell->column == column)
			return slot;
	}
}

static bool grow(struct fs_grid *grid)
{
	size_t count = FS_MAX(2 * grid->slot_count, SLOTS_MIN);
	uint32_t *slots = count <= UINT32_MAX ? fs_meter_calloc(count * sizeof *slots) : NULL;
	if (!slots)
		return false;
	fs_meter_free(grid->slots);
	grid->slots = slots;
	grid->slot_count = count;
	for (uint32_t i = 0; i < grid->cells.count; i++)
		*find_slot(grid, grid->cells.items[i].row, grid->cells.items[i].column) = i + 1;
	return true;
}

struct fs_grid_cell *fs_grid_at(struct fs_grid *grid, uint32_t row, uint32_t column)
{
	if (2 * grid->cells.count >= grid->slot_count && !grow(grid))
		return NULL;
	uint32_t *slot = find_slot(grid, row, column);
	if (!*slot) {
		if (!fs_array_push(&grid->cells, (struct fs_grid_cell){ .row = row, .column = column }))
			return NULL;
		*slot = (uint32_t)grid->cells.count;
	}
	return &grid->cells.items[*slot - 1];
}

struct fs_error *fs_grid_add(struct fs_grid *grid, uint32_t row, uint32_t column, struct fs_weight weight)
{
	struct fs_grid_cell *cell = fs_grid_at(grid, row, column);
	FS_NEED(cell);
	fs_weight_add(&cell->weight, weight);
	return NULL;
}

void fs_grid_fini(struct fs_grid *grid)
{
	fs_array_fini(&grid->cells);
	fs_meter_free(fs_take(grid->slots));
	grid->slot_count = 0;
}
