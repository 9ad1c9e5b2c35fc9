/* A walk as the stack of a Thread message: folded, with its inlined frames and the place of each frame. */
#pragma once

#include "agent/runtime/runtime.h"
#include "proto/crash.pb-c.h"
#include "proto/stacks.h"

/*
 * Sets the stack, the places and the omitted frames of `thread`. They live in the table's arena. Afterwards
 * walk->folding.kept lists the steps that are shown.
 *
 * Inlined frames, tail calls, files and lines come from the DWARF of those modules that were opened with
 * FS_DETAIL_SOURCE; fs_modules_set_detail turns that off. A hostile file may kill the process that reads its
 * DWARF, so do this in one that can be lost. The time for it is limited, so encode the offending thread
 * first.
 */
FS_MUST_CHECK struct fs_error *fs_thread_encode(struct fs_frame_table *table, struct fs_walk *walk,
						const struct fs_target *target, Fs__Thread *thread);

enum {
	FS_WORDS_MAX = 1000 /* bytes of a message, or of an exception's type */
};

struct fs_thread_shape {
	bool no_fold;
	size_t depth;	   /* the innermost frames that are wanted, counted before folding; 0 for all */
	size_t frames_max; /* a stack that would be longer is folded and loses its middle, as that of a crash
			    */
};

/* As fs_thread_encode, but with every frame. */
FS_MUST_CHECK struct fs_error *fs_thread_encode_whole(struct fs_frame_table *table, struct fs_walk *walk,
						      const struct fs_target *target,
						      const struct fs_thread_shape *shape,
						      Fs__Thread *thread);

/* Likewise, an exception with its own trace. */
FS_MUST_CHECK struct fs_error *fs_exception_encode(struct fs_frame_table *table,
						   const struct fs_exception *exception,
						   const struct fs_target *target, Fs__Exception **ret);
