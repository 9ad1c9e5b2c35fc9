/* From frames to the functions that people rank. */
#pragma once

#include "common/base/array.h"
#include "common/base/map.h"
#include "common/stack/stack.h"

/* Numbers functions from 0. One has all its lines, inlined or not. Zeroed, it is empty. Borrows the frames.
 */
struct fs_functions {
	FS_ARRAY(struct fs_frame) frames; /* by number; each keeps a file on which all of its frames agree */
	struct fs_map by_function, by_frame;
};

/* `frame` is sealed. */
FS_MUST_CHECK struct fs_error *fs_functions_number(struct fs_functions *functions,
						   const struct fs_frame *frame, uint32_t *ret);
/* Breaks a tie. Numbers cannot, as they follow the order in which a store gives its stacks. */
int fs_functions_compare(const struct fs_functions *functions, size_t left, size_t right);
void fs_functions_fini(struct fs_functions *functions);
#define fs_cleanup_functions fs_functions_fini

/*
 * Makes the functions of different builds meet. Unnamed code is known by its address, so that of a module
 * with several builds becomes one function. A module that only one side has may have been renamed, so its
 * functions go by their names alone. Zeroed, it is empty.
 */
struct fs_alignment {
	struct fs_map modules;
	struct fs_functions functions; /* the result */
};

enum fs_sides {
	FS_SIDE_BASE = 1,
	FS_SIDE_LATEST = 2,
	FS_SIDES_BOTH = 3,
};

/* First show it the functions of every side. */
FS_MUST_CHECK struct fs_error *fs_alignment_note(struct fs_alignment *alignment,
						 const struct fs_functions *functions, enum fs_sides sides);
/* Then *ret has the number in the result for each of `functions`. The module shown is that of the last side
 * given, or none if several of that side's have become one. */
FS_MUST_CHECK struct fs_error *fs_alignment_map(struct fs_alignment *alignment,
						const struct fs_functions *functions, struct fs_arena *arena,
						uint32_t **ret);
void fs_alignment_fini(struct fs_alignment *alignment);
#define fs_cleanup_alignment fs_alignment_fini
