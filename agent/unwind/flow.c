#include "agent/unwind/flow.h"

#include "common/base/map.h"

enum {
	NODES_MAX = 400000,
	PASSES_MAX = 64,
};

static uint32_t find_node(const fs_flow *flow, int32_t offset)
{
	size_t low = 0, high = flow->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if ((int64_t)flow->items[middle].instruction.offset < offset)
			low = middle + 1;
		else
			high = middle;
	}
	bool is_found = low < flow->count && (int64_t)flow->items[low].instruction.offset == offset;
	return is_found && !flow->items[low].is_border ? (uint32_t)low : FS_FLOW_OUTSIDE;
}

static void link_targets(fs_flow *flow)
{
	FS_ARRAY_EACH(node, flow) {
		if (node->instruction.effect >= FS_EFFECT_ADDRESS)
			node->target = find_node(flow, node->instruction.value);
		if (node->target == FS_FLOW_OUTSIDE)
			continue;
		flow->items[node->target].is_jumped_to |= fs_flow_jumps(node);
		flow->items[node->target].is_start |= !fs_flow_jumps(node);
	}
}

/*
 * A callee is known never to return, even if its code is elsewhere, once a call of it ends a function.
 * Padding that precedes no label precedes a function.
 */
static struct fs_error *stop_at_final_calls(fs_flow *flow)
{
	FS_AUTO(map) struct fs_map final = { 0 };
	const struct fs_instruction *last = NULL;
	FS_ARRAY_EACH(node, flow) {
		bool is_padding = node->instruction.effect == FS_EFFECT_PADDING;
		bool is_start = node->is_start ||
				(last && last != &node[-1].instruction && !is_padding && !node->is_jumped_to);
		if (is_start && last && last->effect == FS_EFFECT_CALL)
			FS_NEED(fs_map_put(&final, &last->value, sizeof last->value, 0, NULL));
		if (is_start || !is_padding)
			last = &node->instruction;
	}
	FS_ARRAY_EACH(node, flow)
		if (node->instruction.effect == FS_EFFECT_CALL && node->target == FS_FLOW_OUTSIDE &&
		    fs_map_get(&final, &node->instruction.value, sizeof node->instruction.value))
			node->goes_on = false;
	return NULL;
}

static bool target_may_return(const fs_flow *flow, const struct fs_flow_node *node)
{
	return node->target == FS_FLOW_OUTSIDE || flow->items[node->target].may_return;
}

static bool may_return(const fs_flow *flow, size_t at)
{
	const struct fs_flow_node *node = &flow->items[at];
	uint8_t effect = node->instruction.effect;
	bool by_next =
		node->goes_on && effect != FS_EFFECT_HALT && at + 1 < flow->count && node[1].may_return;
	if (effect == FS_EFFECT_CALL)
		return by_next && target_may_return(flow, node);
	return by_next || effect == FS_EFFECT_RETURN || effect == FS_EFFECT_INDIRECT_JUMP ||
	       (fs_flow_jumps(node) && target_may_return(flow, node));
}

/* What follows a call of such a function as abort is another function, or another part of this one. */
static void stop_at_endless_calls(fs_flow *flow)
{
	bool changed = true;
	for (int pass = 0; changed && pass < PASSES_MAX; pass++) {
		changed = false;
		for (size_t i = flow->count; i-- > 0;)
			if (!flow->items[i].may_return && may_return(flow, i))
				changed = flow->items[i].may_return = true;
	}
	FS_ARRAY_EACH(node, flow)
		if (!changed && node->instruction.effect == FS_EFFECT_CALL && !target_may_return(flow, node))
			node->goes_on = false;
}

static struct fs_error *add_piece(const struct fs_code_piece *piece, fs_flow *out)
{
	uint32_t end = piece->offset + piece->size;
	for (uint32_t offset = piece->offset; offset < end && out->count <= NODES_MAX;) {
		struct fs_flow_node node = { .target = FS_FLOW_OUTSIDE };
		offset += fs_instruction_decode(piece, offset, &node.instruction);
		uint8_t effect = node.instruction.effect;
		node.goes_on = effect != FS_EFFECT_TRAP && effect != FS_EFFECT_RETURN &&
			       effect != FS_EFFECT_JUMP && effect != FS_EFFECT_INDIRECT_JUMP;
		FS_NEED(fs_array_push(out, node));
	}
	struct fs_flow_node border = { { .offset = end, .effect = FS_EFFECT_TRAP },
				       FS_FLOW_OUTSIDE,
				       .is_start = true,
				       .is_border = true };
	FS_NEED(fs_array_push(out, border));
	return NULL;
}

struct fs_error *fs_flow_build(const struct fs_code_piece *pieces, size_t count, fs_flow *out)
{
	for (size_t i = 0; i < count && out->count <= NODES_MAX; i++)
		FS_TRY(add_piece(&pieces[i], out));
	if (out->count > NODES_MAX)
		fs_array_fini(out);
	link_targets(out);
	FS_TRY(stop_at_final_calls(out));
	stop_at_endless_calls(out);
	return NULL;
}
