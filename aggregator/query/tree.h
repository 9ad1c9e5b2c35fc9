/* One pass over a filter's samples, as the part of the atlas that they reach. For stores with sum_profiles.
 */
#pragma once

#include "aggregator/query/atlas.h"
#include "aggregator/query/query.h"

/* A node of the atlas. Branch 0 is the root, and a branch follows its parent. */
struct fs_branch {
	uint32_t parent, node;
	uint32_t function;	   /* a position in the tree's `terms` */
	struct fs_matches verdict; /* of all frames from the root to here */
};

struct fs_met_term {
	uint32_t term;
	struct fs_matches verdict;
};

/* Where a row of sums lies in the tree. */
struct fs_placing {
	uint32_t program, kernel; /* branches, as in struct fs_known_stack */
	uint8_t traits;
	bool passes; /* the filter's patterns */
};

/* Zeroed, with the first three fields set, it is ready for use. */
struct fs_tree {
	const struct fs_query *query;
	/* `placings` has one for each row. */
	struct fs_error *(*visit)(void *context, const struct fs_sums *sums,
				  const struct fs_placing *placings);
	void *context;

	FS_ARRAY(struct fs_branch) branches;
	FS_ARRAY(struct fs_met_term) terms;
	struct fs_summed_profile profile;
	Fs__Coverage *coverage;
	struct fs_learner learner;

	FS_ARRAY(struct fs_placing) placings;
	FS_ARRAY(uint32_t) way;
	uint64_t samples_by_traits[FS_TRAITS_END];
};

/* `steps` may be NULL. Explains in the scope why no stack passes. */
FS_MUST_CHECK struct fs_error *fs_tree_grow(struct fs_tree *tree, const struct fs_slicing *steps);
void fs_tree_fini(struct fs_tree *tree);
#define fs_cleanup_tree fs_tree_fini

static inline const struct fs_node *fs_tree_node(const struct fs_tree *tree, size_t branch)
{
	return &tree->learner.atlas->nodes.items[tree->branches.items[branch].node];
}

static inline const struct fs_frame *fs_tree_frame(const struct fs_tree *tree, size_t branch)
{
	return tree->learner.atlas->spots.items[fs_tree_node(tree, branch)->spot].frame;
}
