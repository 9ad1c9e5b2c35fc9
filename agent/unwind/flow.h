/* The instructions of some pieces of code, and how control may pass between them. Zeroed, it is empty. */
#pragma once

#include "agent/unwind/instructions.h"

#define FS_FLOW_OUTSIDE UINT32_MAX

struct fs_flow_node {
	struct fs_instruction instruction;
	uint32_t target; /* of what has an offset: a position among the nodes, or FS_FLOW_OUTSIDE */
	bool is_start;	 /* of a function */
	bool is_border;	 /* it is no instruction, and stands for the function that follows a piece */
	bool is_jumped_to;
	bool may_return; /* from here, to the function's caller */
	bool goes_on;	 /* to the next node */
};

typedef FS_ARRAY(struct fs_flow_node) fs_flow;

/*
 * The pieces are in order, and do not touch. Of the starts, it marks those that the code itself refers to.
 * Leaves `out` empty if there are too many nodes.
 */
FS_MUST_CHECK struct fs_error *fs_flow_build(const struct fs_code_piece *pieces, size_t count, fs_flow *out);

static inline bool fs_flow_jumps(const struct fs_flow_node *node)
{
	return node->instruction.effect >= FS_EFFECT_JUMP;
}
