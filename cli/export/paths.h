/* A whole profile as paths from a root to a leaf: what flame graphs and exports are made from. */
#pragma once

#include "common/base/map.h"
#include "common/stack/stack.h"
#include "proto/query.pb-c.h"

/* A profile has one side, FS_PATH_NEW, unless it is a comparison. */
enum fs_path_side {
	FS_PATH_NEW,
	FS_PATH_BASE,
	FS_PATH_SIDES
};

struct fs_weight {
	uint64_t samples, cpu_ns;
};

/* The frames that have one row in `top`. Its texts are escaped, and none is NULL. */
struct fs_path_function {
	const char *name, *module;
	const char *file;    /* "" unless the frames agree on it */
	const char *runtime; /* "" if it is no code, but a mark such as "[cut short]" */
};

struct fs_path {
	uint32_t *functions; /* the root first; a cycle stands once */
	size_t length;	     /* at least 1 */
	struct fs_weight weights[FS_PATH_SIDES];
};

/* Zeroed, with the first two fields set, it is empty. */
struct fs_paths {
	struct fs_arena *arena;
	bool marks_cuts; /* stacks that do not reach their thread's root hang from a mark */

	FS_ARRAY(struct fs_path_function) functions;
	FS_ARRAY(struct fs_path) paths;
	struct fs_weight totals[FS_PATH_SIDES];
	struct fs_weight
		excluded[FS_PATH_SIDES]; /* the caller's: in no path, but part of what shares are of */
	struct fs_map index_by_text;
};

/* Keeps nothing of `part`, or of `tree`, which may be NULL. FS_MALFORMED: one has a bad index. */
FS_MUST_CHECK struct fs_error *fs_paths_add(struct fs_paths *paths, const Fs__StacksReply *part,
					    const Fs__CallTree *tree, enum fs_path_side side);
/*
 * After the last part: sorts the functions by name and the paths by their functions, and merges equal paths.
 * Unless `limit` is 0, all but that many of the heaviest become one, "[other stacks]".
 */
FS_MUST_CHECK struct fs_error *fs_paths_finish(struct fs_paths *paths, size_t limit);
/* Turns each path of a finished profile round, so that it starts at its leaf, and sorts them again. */
void fs_paths_invert(struct fs_paths *paths);
/* How many functions the path at `index` starts with that the one before it starts with too. */
size_t fs_paths_shared(const struct fs_paths *paths, size_t index);
void fs_paths_fini(struct fs_paths *paths);
#define fs_cleanup_paths fs_paths_fini

static inline void fs_weight_add(struct fs_weight *sum, struct fs_weight more)
{
	sum->samples += more.samples;
	sum->cpu_ns += more.cpu_ns;
}

/* What percentages are of, as in `top`. */
static inline struct fs_weight fs_paths_whole(const struct fs_paths *paths, enum fs_path_side side)
{
	struct fs_weight whole = paths->totals[side];
	fs_weight_add(&whole, paths->excluded[side]);
	return whole;
}
