/* A walk as the stack of a Thread message: folded, with the place of each frame. */
#pragma once

#include "agent/unwind/walker.h"
#include "proto/stacks.h"

enum {
	/* Of a stack that is longer even when folded, this many frames are kept at each end. */
	FS_THREAD_END_FRAMES = 1024
};

/* Sets the stack, the places and the omitted frames of `thread`. They live in the table's arena. */
FS_MUST_CHECK struct fs_error *fs_thread_encode(struct fs_frame_table *table, struct fs_walk *walk,
						const struct fs_target *target, Fs__Thread *thread);
