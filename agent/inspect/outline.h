/*
 * Stacks as `sample` compares them: by their functions, inlined ones included. A frame keeps its line only as
 * long as all that are merged into it agree.
 */
#pragma once

#include "agent/crash/remains.h"
#include "proto/stacks.h"

struct fs_outline_frame {
	const struct fs_frame *frame;
	const struct fs_outline_frame
		*function; /* the same without a line or an address; its own is itself */
};

/* Not folded, and innermost first. Zeroed, it is empty. */
struct fs_outline {
	FS_ARRAY(const struct fs_outline_frame *) frames;
	uint32_t end;
};
void fs_outline_fini(struct fs_outline *outline);

/* Zeroed, it is ready for use. The frames of its outlines last as long as it does. */
struct fs_outliner {
	struct fs_arena arena;
	struct fs_map frames, functions; /* by hash */
	struct fs_walk walk;
};
void fs_outliner_fini(struct fs_outliner *outliner);

/* Replaces `out` with the stack of a thread that has registers. `kernel_stack` is as in fs_live_thread. */
FS_MUST_CHECK struct fs_error *fs_outline_take(struct fs_outliner *outliner, struct fs_remains *remains,
					       const struct fs_capture_thread *thread,
					       const char *kernel_stack, struct fs_outline *out);
/*
 * Leaves in `common` the outer frames that it shares with `outline`. A stack that is cut has lost those, so
 * it counts only while no whole one has come.
 */
FS_MUST_CHECK struct fs_error *fs_outline_intersect(struct fs_outline *common,
						    const struct fs_outline *outline, bool is_first);

/* A folded outline. */
struct fs_folded_outline {
	const struct fs_outline_frame **frames;
	struct fs_fold *folds;
	size_t frame_count, fold_count;
	uint32_t end;
	struct fs_hash key; /* of the functions, where the cycles lie and the end */
};

/* The result lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_outline_fold(struct fs_outliner *outliner, const struct fs_outline *outline,
					       struct fs_arena *arena, struct fs_folded_outline *ret);
/* For two with the same key. Each cycle gets the higher count. */
void fs_outline_merge(struct fs_folded_outline *into, const struct fs_folded_outline *other);
FS_MUST_CHECK struct fs_error *fs_outline_encode(struct fs_frame_table *table,
						 const struct fs_folded_outline *outline, Fs__Stack **ret);
