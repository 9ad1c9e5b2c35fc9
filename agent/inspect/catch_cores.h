/* Where a catch saves its cores: FILE, or FILE.1, FILE.2 and so on if it waits for several hits. */
#pragma once

#include "agent/inspect/dump.h"
#include "common/base/arena.h"

/* With `dir` at -1 and the rest zeroed, no core is wanted. */
struct fs_catch_cores {
	int dir;
	const char *path;
	bool numbered;
};

/* Fails unless all `count` files can be created. `path` must outlast `cores`. */
FS_MUST_CHECK struct fs_error *fs_catch_cores_open(struct fs_catch_cores *cores, const char *path,
						   uint32_t count);
void fs_catch_cores_close(struct fs_catch_cores *cores);
/* Writes a new file of mode 0600, or leaves none. Hits count from 1. *ret_path lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_catch_cores_save(const struct fs_catch_cores *cores, uint32_t hit,
						   const struct fs_dump_source *source,
						   struct fs_arena *arena, const char **ret_path);
void fs_catch_cores_remove(const struct fs_catch_cores *cores, const char *path);
