#include "aggregator/store/sqlite/positions.h"

#include <sys/mman.h>

enum {
	SPARE_STACKS = 1 << 16 /* for those that arrive meanwhile */
};

void fs_positions_fini(struct fs_positions *positions)
{
	if (positions->of_stack)
		munmap(fs_take(positions->of_stack), positions->count * sizeof *positions->of_stack);
	positions->count = 0;
}

struct fs_error *fs_positions_reach(struct fs_positions *positions, struct fs_db *db, uint64_t stack)
{
	int64_t last = 0;
	FS_TRY(fs_db_integer(db, "SELECT max(id) FROM stacks", NULL, &last));
	if (stack > (uint64_t)last || last > UINT32_MAX)
		return fs_error_new(FS_GONE, "a stack is missing");
	uint32_t *old = positions->of_stack;
	size_t count = FS_MAX((size_t)last + SPARE_STACKS, positions->count), size = count * sizeof *old;
	void *grown = old ? mremap(old, positions->count * sizeof *old, size, MREMAP_MAYMOVE)
			  : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	FS_NEED(grown != MAP_FAILED);
	*positions = (struct fs_positions){ grown, count };
	return NULL;
}
