#include "agent/heap/column.h"

#include <sys/mman.h>

#define PAGE (4 * FS_KIB)
#define HUGE_PAGE (2 * FS_MIB)

typedef FS_COLUMN(uint8_t) any_column;

bool fs_column_resize(void *column, struct fs_allowance *allowance, size_t size, bool will_grow)
{
	any_column old;
	memcpy(&old, column, sizeof old);
	size += will_grow ? size / 4 : 0;
	size_t unit = size < HUGE_PAGE ? PAGE : HUGE_PAGE;
	size += unit - size % unit;
	if (allowance->used - old.room.size + size > allowance->limit)
		return false;
	void *items = old.items
			      ? mremap(old.items, old.room.size, size, MREMAP_MAYMOVE)
			      : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (items == MAP_FAILED)
		return false;
	/* Page faults would be much of a pause. */
	if (size >= HUGE_PAGE)
		madvise(items, size, MADV_HUGEPAGE);
	allowance->used += size - old.room.size;
	memcpy(column, &(any_column){ { allowance, size }, items, old.count }, sizeof old);
	return true;
}

bool fs_column_touch(void *column, struct fs_allowance *allowance, size_t size)
{
	any_column copy;
	memcpy(&copy, column, sizeof copy);
	if (size <= copy.room.size)
		return true;
	size_t start = copy.room.size;
	if (!fs_column_resize(column, allowance, size, false))
		return false;
	memcpy(&copy, column, sizeof copy);
	for (size_t at = start; at < size; at += PAGE)
		copy.items[at] = 0;
	return true;
}

void fs_column_fini(void *column)
{
	any_column old;
	memcpy(&old, column, sizeof old);
	memset(column, 0, sizeof old);
	if (!old.items)
		return;
	munmap(old.items, old.room.size);
	old.room.allowance->used -= old.room.size;
}

struct fs_error *fs_allowance_spent(const struct fs_allowance *allowance)
{
	return fs_error_remedy(
		fs_error_new(FS_LIMIT, "this heap needs more than the %zu MiB that the host can spare for it",
			     allowance->limit / FS_MIB),
		"use 'heap stat', which needs little; or take a core, and read it on a larger machine");
}
