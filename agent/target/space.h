/* All of a process that a runtime's plug-in may read, whether it lives, was captured or left a core. */
#pragma once

#include "agent/target/memory.h"
#include "agent/target/own_file.h"
#include "common/base/procfs.h"

struct fs_space {
	struct fs_memory memory;
	bool runs;		       /* the memory changes */
	bool lags;		       /* and the stacks that are walked may be much older than it */
	struct fs_region command_line; /* each word ends in a NUL; empty if unknown */

	/* Lends all mappings, in order, until the next call. If it can, as they were at `since` or later. */
	const fs_proc_mappings *(*list)(void *context, int64_t since);
	/* These two give a descriptor, or -1. A path is as fs_process_file_open takes it. */
	int (*open_mapped)(void *context, const struct fs_proc_mapping *mapping);
	int (*open_path)(void *context, const char *path);
	/* As fs_own_file_open. NULL for a core, of which nothing proves a file to be the process's. */
	enum fs_own_file (*open_own)(void *context, const char *pattern, int *ret_fd);
	/* Call before all else. Until then the space has nothing, and costs nothing. */
	void (*claim)(void *context);
	void *context;
};

/* NULL if nothing is mapped at `address`. */
static inline const struct fs_proc_mapping *fs_space_find(const struct fs_space *space, uint64_t address,
							  int64_t since)
{
	const fs_proc_mappings *all = space->list(space->context, since);
	size_t count = fs_array_count_up_to(all, address);
	return count && address < all->items[count - 1].end ? &all->items[count - 1] : NULL;
}
