/*
 * The lines of native frames differ from build to build and from sample to sample. So stacks are compared
 * without them, and a merged stack keeps those on which its parts agree.
 */
#pragma once

#include "common/base/map.h"
#include "common/stack/stack.h"

/* Zeroed but for the first, it is ready for use. */
struct fs_likeness {
	bool by_line;		 /* lines do tell stacks apart */
	struct fs_map placeless; /* frames, by the hash of one with a place */
	FS_ARRAY(const struct fs_frame *) frames;
	struct fs_buffer scratch;
};

void fs_likeness_fini(struct fs_likeness *likeness);
#define fs_cleanup_likeness fs_likeness_fini
/* The hash of `stack`, were its native frames without files and lines. */
FS_MUST_CHECK struct fs_error *fs_likeness_hash(struct fs_likeness *likeness, const struct fs_stack *stack,
						struct fs_hash *ret);

/* Zeroed, nothing has been merged. */
struct fs_places {
	const struct fs_frame **frames;
	bool *differ;
};

/* All the stacks are alike. A frame without a place disagrees with none. */
FS_MUST_CHECK struct fs_error *fs_places_merge(struct fs_places *places, struct fs_arena *arena,
					       const struct fs_stack *stack);
