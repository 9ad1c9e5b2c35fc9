#include "agent/unwind/layouts.h"

#include "agent/unwind/flow.h"

enum {
	WORD = FS_LAYOUT_WORD,
	DEPTH_MAX = 1 << 30,
	CALL_ALIGNMENT = 16,
	SWITCHES_MAX = 4,
	STEPS_PER_NODE = 64,
};

static const struct fs_layout at_entry = { WORD, FS_LAYOUT_KNOWN, false, { FS_SLOT_UNCHANGED } },
			      lost = { .kind = FS_LAYOUT_LOST };

unsigned fs_layout_register(size_t slot)
{
	uint32_t kept = fs_registers_kept_by_calls(false) & ~(1U << FS_REGISTER_SP);
	while (slot--)
		kept &= kept - 1;
	return (unsigned)__builtin_ctz(kept);
}

static bool is_equal(const struct fs_layout *a, const struct fs_layout *b)
{
	return memcmp(a, b, sizeof *a) == 0;
}

/* NULL if calls need not keep that register. */
static uint8_t *slot_of(struct fs_layout *layout, unsigned number)
{
	for (size_t i = 0; i < FS_LAYOUT_SLOTS; i++)
		if (fs_layout_register(i) == number)
			return &layout->slots[i];
	return NULL;
}

/* A slot that the stack pointer has passed was popped, or was never needed. */
static void move_sp(struct fs_layout *layout, int64_t depth)
{
	layout->depth = depth >= WORD && depth < DEPTH_MAX ? (int32_t)depth : 0;
	for (size_t i = 0; layout->depth && i < FS_LAYOUT_SLOTS; i++)
		if (layout->slots[i] != FS_SLOT_LOST && layout->slots[i] * WORD > layout->depth)
			layout->slots[i] = FS_SLOT_UNCHANGED;
}

static void add_to_sp(struct fs_layout *layout, int64_t amount)
{
	if (layout->depth)
		move_sp(layout, layout->depth - amount);
}

static void push(struct fs_layout *layout, unsigned number)
{
	add_to_sp(layout, -WORD);
	uint8_t *slot = slot_of(layout, number);
	if (slot && *slot == FS_SLOT_UNCHANGED && layout->depth % WORD == 0 &&
	    layout->depth / WORD < FS_SLOT_LOST)
		*slot = (uint8_t)(layout->depth / WORD);
}

static void overwrite(struct fs_layout *layout, uint16_t written)
{
	layout->has_fp &= !(written & 1 << FS_REGISTER_FP);
	for (size_t i = 0; written && i < FS_LAYOUT_SLOTS; i++)
		if (written >> fs_layout_register(i) & 1 && layout->slots[i] == FS_SLOT_UNCHANGED)
			layout->slots[i] = FS_SLOT_LOST;
}

/* The layout after an instruction. */
static struct fs_layout execute(struct fs_layout layout, const struct fs_instruction *instruction)
{
	uint8_t effect = instruction->effect, fp_slot = *slot_of(&layout, FS_REGISTER_FP);
	if (layout.kind != FS_LAYOUT_KNOWN)
		return layout;
	/* The ABI's mark for the outermost frame. Any other function would have saved the register first. */
	if (effect == FS_EFFECT_FP_CLEARED && fp_slot == FS_SLOT_UNCHANGED && layout.depth == WORD)
		return (struct fs_layout){ .kind = FS_LAYOUT_ROOT };
	if (effect == FS_EFFECT_SP_FROM_FP || effect == FS_EFFECT_LEAVE)
		move_sp(&layout, !layout.has_fp ? 0
				 : effect == FS_EFFECT_LEAVE
					 ? FS_LAYOUT_FP_DEPTH
					 : (int64_t)FS_LAYOUT_FP_DEPTH - instruction->value);
	overwrite(&layout, instruction->written);
	if (effect == FS_EFFECT_PUSH)
		push(&layout, (unsigned)instruction->value);
	else if (effect == FS_EFFECT_POP || effect == FS_EFFECT_LEAVE)
		add_to_sp(&layout, WORD);
	else if (effect == FS_EFFECT_ADD_TO_SP)
		add_to_sp(&layout, instruction->value);
	else if (effect == FS_EFFECT_SP_LOST)
		layout.depth = 0;
	else if (effect == FS_EFFECT_FP_FROM_SP)
		layout.has_fp = layout.depth == FS_LAYOUT_FP_DEPTH && fp_slot * WORD == FS_LAYOUT_FP_DEPTH;
	return layout.depth || layout.has_fp ? layout : lost;
}

/* What holds on both ways to an instruction. False if that leaves no CFA. */
static bool merge(struct fs_layout *layout, const struct fs_layout *other)
{
	layout->depth = layout->depth == other->depth ? layout->depth : 0;
	layout->has_fp &= other->has_fp;
	for (size_t i = 0; i < FS_LAYOUT_SLOTS; i++)
		layout->slots[i] = layout->slots[i] == other->slots[i] ? layout->slots[i] : FS_SLOT_LOST;
	return layout->depth || layout->has_fp;
}

struct change {
	uint32_t at;
	struct fs_layout before;
};

/* One attempt to follow the code from one place. */
struct trial {
	uint32_t from, to; /* the nodes between the known starts around that place */
	bool is_refuted;
	bool is_confirmed; /* by a return, a tail call, or meeting code that an earlier one has followed */
	bool has_met;
	bool is_doubtful; /* it calls with a misaligned stack, or has met code that was given up */
};

struct analysis {
	fs_flow flow;
	struct fs_layout *layouts; /* before each node */
	uint32_t *trial_of;	   /* the number of the one that first came to each node */
	uint32_t trials;
	size_t steps_left;
	struct trial trial;
	FS_ARRAY(struct change) changes; /* the trial's, in order; also its list of work */
	FS_ARRAY(uint32_t) tail_callees; /* the trial's */
	FS_ARRAY(uint32_t) starts;	 /* yet to be followed */
};

static void fs_cleanup_analysis(struct analysis *analysis)
{
	fs_array_fini(&analysis->flow);
	free(analysis->layouts);
	free(analysis->trial_of);
	fs_array_fini(&analysis->changes);
	fs_array_fini(&analysis->tail_callees);
	fs_array_fini(&analysis->starts);
}

static bool spend_step(struct analysis *analysis)
{
	return analysis->steps_left && analysis->steps_left--;
}

static struct fs_error *arrive(struct analysis *analysis, uint32_t at, struct fs_layout layout)
{
	struct fs_layout before = analysis->layouts[at];
	if (before.kind == FS_LAYOUT_UNSEEN) {
		analysis->trial_of[at] = analysis->trials;
	} else if (before.kind != FS_LAYOUT_KNOWN || layout.kind != FS_LAYOUT_KNOWN) {
		analysis->trial.is_doubtful |= before.kind == FS_LAYOUT_LOST;
		return NULL;
	} else {
		analysis->trial.is_refuted |= !merge(&layout, &before);
		analysis->trial.has_met |= analysis->trial_of[at] != analysis->trials;
		if (is_equal(&layout, &before))
			return NULL;
	}
	analysis->layouts[at] = layout;
	FS_NEED(fs_array_push(&analysis->changes, (struct change){ at, before }));
	return NULL;
}

/* Whether only a jump or a call leads there. */
static bool follows_end(const struct analysis *analysis, uint32_t at)
{
	const struct fs_flow_node *nodes = analysis->flow.items;
	return !at || !nodes[at - 1].goes_on || nodes[at - 1].instruction.effect == FS_EFFECT_PADDING ||
	       nodes[at - 1].instruction.effect == FS_EFFECT_HALT;
}

static struct fs_error *jump(struct analysis *analysis, uint32_t target, const struct fs_layout *layout)
{
	struct trial *trial = &analysis->trial;
	bool is_bare = layout->depth == WORD;
	if (target == FS_FLOW_OUTSIDE || analysis->flow.items[target].is_start) {
		trial->is_confirmed |= is_bare;
		trial->is_refuted |= !is_bare && target != FS_FLOW_OUTSIDE && layout->kind == FS_LAYOUT_KNOWN;
		return NULL;
	}
	bool is_elsewhere = target < trial->from || target >= trial->to;
	if (is_elsewhere && layout->kind != FS_LAYOUT_KNOWN)
		return NULL;
	if (!is_bare || !is_elsewhere || !follows_end(analysis, target))
		return arrive(analysis, target, *layout);
	trial->is_confirmed = true;
	FS_NEED(fs_array_push(&analysis->tail_callees, target));
	return NULL;
}

static struct fs_error *leave_node(struct analysis *analysis, uint32_t at)
{
	const struct fs_flow_node *node = &analysis->flow.items[at];
	struct trial *trial = &analysis->trial;
	struct fs_layout layout = analysis->layouts[at];
	uint8_t effect = node->instruction.effect;
	if (effect == FS_EFFECT_RETURN && layout.kind == FS_LAYOUT_KNOWN)
		*(layout.depth == WORD ? &trial->is_confirmed : &trial->is_refuted) = true;
	if (effect == FS_EFFECT_CALL || effect == FS_EFFECT_INDIRECT_CALL)
		trial->is_doubtful |= layout.depth % CALL_ALIGNMENT != 0;
	layout = execute(layout, &node->instruction);
	if (fs_flow_jumps(node))
		FS_TRY(jump(analysis, node->target, &layout));
	/* A function that never returns may end in anything. */
	bool goes_on =
		node->goes_on && at + 1 < analysis->flow.count && !node[1].is_start &&
		(effect != FS_EFFECT_HALT || (layout.kind == FS_LAYOUT_KNOWN && !node[1].is_jumped_to));
	return goes_on ? arrive(analysis, at + 1, layout) : NULL;
}

static struct trial begin_trial(struct analysis *analysis, uint32_t at)
{
	const fs_flow *flow = &analysis->flow;
	struct trial trial = { .from = at, .to = at + 1 };
	while (trial.from && !flow->items[trial.from].is_start && spend_step(analysis))
		trial.from--;
	while (trial.to < flow->count && !flow->items[trial.to].is_start && spend_step(analysis))
		trial.to++;
	return trial;
}

static struct fs_error *try_from(struct analysis *analysis, struct trial trial, uint32_t at,
				 const struct fs_layout *layout)
{
	analysis->trial = trial;
	analysis->trials++;
	analysis->changes.count = analysis->tail_callees.count = 0;
	FS_TRY(arrive(analysis, at, *layout));
	for (size_t i = 0; i < analysis->changes.count && !analysis->trial.is_refuted; i++) {
		FS_TRY(leave_node(analysis, analysis->changes.items[i].at));
		analysis->trial.is_refuted |= !spend_step(analysis);
	}
	analysis->trial.is_confirmed |= analysis->trial.has_met;
	return NULL;
}

/* With `for_good`, no later trial is believed about what this one came to. */
static void undo(struct analysis *analysis, bool for_good)
{
	while (analysis->changes.count) {
		struct change change = analysis->changes.items[--analysis->changes.count];
		analysis->layouts[change.at] =
			for_good && change.before.kind == FS_LAYOUT_UNSEEN ? lost : change.before;
	}
}

static struct fs_error *accept(struct analysis *analysis)
{
	FS_ARRAY_EACH(callee, &analysis->tail_callees) {
		struct fs_flow_node *node = &analysis->flow.items[*callee];
		if (analysis->layouts[*callee].kind != FS_LAYOUT_UNSEEN || node->is_start)
			continue;
		node->is_start = true;
		FS_NEED(fs_array_push(&analysis->starts, *callee));
	}
	return NULL;
}

static struct fs_error *follow_starts(struct analysis *analysis)
{
	while (analysis->starts.count) {
		uint32_t at = analysis->starts.items[--analysis->starts.count];
		FS_TRY(try_from(analysis, begin_trial(analysis, at), at, &at_entry));
		if (analysis->trial.is_refuted)
			undo(analysis, true);
		else
			FS_TRY(accept(analysis));
	}
	return NULL;
}

/* The layouts at the function's indirect jumps, but for those that may be tail calls. */
static size_t find_switches(struct analysis *analysis, const struct trial *trial,
			    struct fs_layout out[static SWITCHES_MAX])
{
	size_t count = 0;
	for (uint32_t at = trial->from; at < trial->to && count < SWITCHES_MAX; at++) {
		const struct fs_layout *layout = &analysis->layouts[at];
		if (analysis->flow.items[at].instruction.effect == FS_EFFECT_INDIRECT_JUMP &&
		    layout->kind == FS_LAYOUT_KNOWN && layout->depth != WORD &&
		    (!count || !is_equal(layout, &out[count - 1])))
			out[count++] = *layout;
	}
	return count;
}

/* Code that only a pointer leads to is a case of a switch, or a function. Following it tells which. */
static struct fs_error *follow_unreached(struct analysis *analysis, uint32_t at)
{
	struct fs_layout switches[SWITCHES_MAX];
	const struct trial blank = begin_trial(analysis, at), *trial = &analysis->trial;
	size_t count = find_switches(analysis, &blank, switches);
	for (size_t i = 0; i < count; i++) {
		FS_TRY(try_from(analysis, blank, at, &switches[i]));
		if (trial->is_confirmed && !trial->is_refuted)
			return accept(analysis);
		undo(analysis, false);
	}
	FS_TRY(try_from(analysis, blank, at, &at_entry));
	if (trial->is_refuted || (!trial->is_confirmed && trial->is_doubtful)) {
		undo(analysis, true);
		return NULL;
	}
	analysis->flow.items[at].is_start = !trial->has_met;
	return accept(analysis);
}

static struct fs_error *follow_all(struct analysis *analysis)
{
	const fs_flow *flow = &analysis->flow;
	for (uint32_t at = 0; at < flow->count; at++)
		FS_NEED(!flow->items[at].is_start || fs_array_push(&analysis->starts, at));
	FS_TRY(follow_starts(analysis));
	for (uint32_t at = 0; at < flow->count && analysis->steps_left; at++) {
		const struct fs_flow_node *node = &flow->items[at];
		bool is_filling = node->instruction.effect == FS_EFFECT_PADDING ||
				  node->instruction.effect == FS_EFFECT_HALT;
		if (analysis->layouts[at].kind != FS_LAYOUT_UNSEEN || is_filling || node->is_jumped_to ||
		    !follows_end(analysis, at))
			continue;
		FS_TRY(follow_unreached(analysis, at));
		FS_TRY(follow_starts(analysis));
	}
	return NULL;
}

static struct fs_error *list_rows(const struct analysis *analysis, fs_layout_rows *out)
{
	uint32_t function = 0;
	for (size_t at = 0; at < analysis->flow.count; at++) {
		const struct fs_flow_node *node = &analysis->flow.items[at];
		const struct fs_layout *layout = &analysis->layouts[at];
		function = node->is_start ? node->instruction.offset : function;
		layout = node->is_border ? &lost : layout;
		if (!at || node->is_start || !is_equal(layout, &out->items[out->count - 1].layout))
			FS_NEED(fs_array_push(
				out, (struct fs_layout_row){ node->instruction.offset, function, *layout }));
	}
	return NULL;
}

struct fs_error *fs_layouts_find(const struct fs_code_piece *pieces, size_t piece_count, fs_layout_rows *out)
{
	FS_AUTO(analysis) struct analysis analysis = { 0 };
	FS_TRY(fs_flow_build(pieces, piece_count, &analysis.flow));
	size_t count = analysis.flow.count;
	if (!count)
		return NULL;
	FS_NEED((analysis.layouts = calloc(count, sizeof *analysis.layouts)) &&
		(analysis.trial_of = calloc(count, sizeof *analysis.trial_of)));
	analysis.steps_left = STEPS_PER_NODE * count;
	FS_TRY(follow_all(&analysis));
	return list_rows(&analysis, out);
}
