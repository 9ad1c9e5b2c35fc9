/* A folded stack of frames, innermost first, and its identity. */
#pragma once

#include "common/stack/fold.h"
#include "common/stack/frame.h"

/* Why a stack goes no further. Stored and sent: never renumber. */
enum fs_stack_end {
	FS_END_ROOT = 0,	 /* the unwind tables say that the thread began here */
	FS_END_COPY = 1,	 /* the rest lies outside the memory that was copied */
	FS_END_NO_RULE = 2,	 /* the code has no unwind information */
	FS_END_UNKNOWN_CODE = 3, /* the address is in no file that could be read */
	FS_END_CORRUPT = 4,	 /* the rule led nowhere: a damaged stack or a wrong table */
	FS_END_DEPTH = 5,	 /* more frames than the limit */
	FS_END_UNREADABLE = 6,	 /* the thread's registers could not be read */
	FS_END_ARCHITECTURE = 7, /* code for which the walker has no rules, such as that of the x32 ABI */
	FS_END_LATE = 8,	 /* it lacks frames that a runtime keeps off the stack */
};

enum {
	FS_STACK_FRAMES_MAX = 8192, /* after folding */
	FS_INSPECTED_FRAMES_MAX =
		700000, /* in an inspection, which is never stored; this many fit one message */
};

/* Borrows what it points to. */
struct fs_stack {
	const struct fs_frame **frames;
	size_t frame_count;
	struct fs_fold *folds;
	size_t fold_count;
	uint32_t end; /* an enum fs_stack_end, or a value of a later version */
};

/*
 * The content hash: the frames, where the cycles lie and the end, but not how often a cycle repeats. Stores
 * depend on it: docs/formats.md defines it. `scratch` saves allocations.
 */
FS_MUST_CHECK struct fs_error *fs_stack_hash(const struct fs_stack *stack, struct fs_buffer *scratch,
					     struct fs_hash *ret);
/* Words that complete "the stack is cut: ...". */
const char *fs_stack_end_text(uint32_t end);
