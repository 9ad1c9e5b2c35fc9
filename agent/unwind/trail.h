/*
 * Recognises a stack without walking it. Nearly every frame of compiled code is left by adding to the stack
 * or the frame pointer, so those two and the return addresses are enough to tell which sites a walk would
 * pass. One thread only.
 */
#pragma once

#include "agent/unwind/walker.h"

enum {
	FS_TRAIL_MODULES_MAX = 16,
	FS_TRAIL_HABITS_MAX = 63,
};

/*
 * Where a process's last trail found its return addresses, in words below the end of the copy. The next is
 * likely to find most of its own there, so those load at once and not one after the other. Any content will
 * do.
 */
struct fs_trail_habits {
	uint16_t count, places[FS_TRAIL_HABITS_MAX];
};

struct fs_trail {
	/* Where two are equal, so are the walks' frames, lines and inlined calls. 0 if only a walk can tell.
	 */
	uint64_t key;
	uint64_t leaf_sp, root_sp;
	struct fs_module *modules[FS_TRAIL_MODULES_MAX]; /* those on it, each once */
	size_t module_count;
};

/*
 * There is a key only if fs_walk would reach the root by the files' own rules and `stack` alone. It counts as
 * a walk for the lifetime of sites.
 */
FS_MUST_CHECK struct fs_error *fs_trail_follow(const struct fs_target *target, const struct fs_region *stack,
					       const struct fs_registers *registers,
					       struct fs_trail_habits *habits, struct fs_trail *ret);
