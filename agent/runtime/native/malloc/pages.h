/*
 * Keeps a reader off the pages that a process has never touched. To read one would make the kernel map it,
 * and a reservation may have millions.
 */
#pragma once

#include "agent/target/memory.h"

#define FS_PAGE (4 * FS_KIB)

/* It must not move while it is open. */
struct fs_pages {
	struct fs_memory
		memory; /* gives zeros for such a page, so it is not for the unwritten pages of files */

	/* Private. */
	const struct fs_memory *source;
	int map;
	uint64_t first, count; /* the pages that `entries` describe */
	uint64_t entries[8192];
};

/* Where `proc` is -1 or has no page map, every page counts as touched. Borrows `source`. */
void fs_pages_open(struct fs_pages *pages, const struct fs_memory *source, int proc);
void fs_pages_close(struct fs_pages *pages);
/* Call when the process has run. */
void fs_pages_forget(struct fs_pages *pages);
/* The end of a run of pages from `address` that are all touched or all not; at most `end`. Takes one read. */
uint64_t fs_pages_run(struct fs_pages *pages, uint64_t address, uint64_t end, bool *ret_touched);

static inline uint64_t fs_align_up(uint64_t address, uint64_t unit)
{
	return (address + unit - 1) & -unit;
}
