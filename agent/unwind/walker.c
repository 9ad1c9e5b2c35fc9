#include "agent/unwind/walker.h"

#include "agent/unwind/signal_return.h"

struct cursor {
	const struct fs_walk_input *input;
	struct fs_registers registers;
	bool interrupted; /* the address is that of the next instruction, not a return address */
	const struct fs_mapping *mapping; /* of the last frame: usually that of the next too */
	uint64_t number;
	struct fs_stepping stepping; /* what a plug-in said of this frame */
	bool done;
};

static void finish(struct fs_walk *walk, struct cursor *cursor, enum fs_stack_end end)
{
	walk->end = end;
	cursor->done = true;
}

static enum fs_call call_before(const struct fs_mapping *mapping, uint64_t address)
{
	uint8_t code[FS_CALL_SIZE_MAX];
	return mapping && mapping->has_bias &&
			       fs_elf_read(mapping->module->elf, address - mapping->bias - sizeof code, code,
					   sizeof code)
		       ? fs_code_last_call(code)
		       : FS_NO_CALL;
}

/*
 * The word on top of the stack is believed only if a call precedes the address that it holds, and if the
 * thread did not get here by returning through a smashed stack, which leaves the bad address just below. A
 * zero there proves little, so it does not outweigh an indirect call.
 */
static bool return_from_bad_call(struct cursor *cursor)
{
	struct fs_registers *registers = &cursor->registers;
	uint64_t sp = registers->value[FS_REGISTER_SP], ip = registers->value[FS_REGISTER_IP], back = 0,
		 below = 0;
	size_t word = fs_word_size(registers->is_32_bit);
	if (!fs_memory_read(cursor->input->memory, sp, &back, word))
		return false;
	enum fs_call call = call_before(fs_target_find(cursor->input->target, back - 1), back);
	bool maybe_returned = fs_memory_read(cursor->input->memory, sp - word, &below, word) && below == ip;
	if (call == FS_NO_CALL || (maybe_returned && (ip || call == FS_DIRECT_CALL)))
		return false;
	registers->value[FS_REGISTER_IP] = back;
	registers->value[FS_REGISTER_SP] += word;
	return true;
}

static enum fs_stepped ask_plug_in(struct fs_walk *walk, struct cursor *cursor, struct fs_step *step)
{
	const struct fs_walk_input *input = cursor->input;
	struct fs_stepping *stepping = &cursor->stepping;
	*stepping = (struct fs_stepping){ .memory = input->memory,
					  .registers = &cursor->registers,
					  .mapping = cursor->mapping,
					  .is_interrupted = cursor->interrupted,
					  .taken = input->taken,
					  .walk = cursor->number,
					  .chain = input->chain,
					  .depth = step->depth,
					  .site = step->site };
	enum fs_stepped stepped = input->step ? input->step(input->step_context, stepping) : FS_NOT_MINE;
	step->site = stepping->site;
	if (stepped == FS_STOPPED)
		finish(walk, cursor, stepping->end);
	return stepped;
}

/* For a frame outside ELF code. Gives it a site, unless its address cannot be believed. */
static struct fs_error *step_elsewhere(struct fs_walk *walk, struct cursor *cursor, struct fs_step *step)
{
	const struct fs_walk_input *input = cursor->input;
	if (ask_plug_in(walk, cursor, step) != FS_NOT_MINE)
		return NULL;
	if (!cursor->mapping && !cursor->interrupted) {
		finish(walk, cursor, FS_END_CORRUPT);
		return NULL;
	}
	bool never_ran = cursor->interrupted && input->has_fault && input->fault_address == step->address;
	if (!never_ran || !return_from_bad_call(cursor))
		finish(walk, cursor, FS_END_UNKNOWN_CODE);
	return fs_site_get(cursor->mapping, step->address, cursor->number, &step->site);
}

/* No compiler vouches for a derived rule, so in a file it must lead to a place that code returns to. */
static void step_by_derived_rule(struct fs_walk *walk, struct cursor *cursor, const struct fs_rule *rule)
{
	cursor->done = !fs_rule_apply(rule, cursor->input->memory, &cursor->registers, &walk->end);
	uint64_t back = cursor->registers.value[FS_REGISTER_IP];
	const struct fs_mapping *mapping =
		cursor->done ? NULL : fs_target_find(cursor->input->target, back - 1);
	if (mapping && mapping->has_bias && call_before(mapping, back) == FS_NO_CALL &&
	    fs_signal_return_find(mapping->module->elf, back - mapping->bias) != back - mapping->bias)
		finish(walk, cursor, FS_END_NO_RULE);
}

static void step_in_file(struct fs_walk *walk, struct cursor *cursor, struct fs_step *step)
{
	const struct fs_rule *rule = step->site->rule, *derived = step->site->derived_rule;
	if (rule)
		cursor->done = !fs_rule_apply(rule, cursor->input->memory, &cursor->registers, &walk->end);
	else if (ask_plug_in(walk, cursor, step) != FS_NOT_MINE)
		return;
	else if (derived)
		step_by_derived_rule(walk, cursor, derived);
	else
		finish(walk, cursor, FS_END_NO_RULE);
}

/* Inlined frames share the place and the registers of the one that they lie in. */
static struct fs_error *push_step(struct fs_walk *walk, const struct fs_stepping *stepping,
				  struct fs_step step)
{
	const struct fs_site *own = step.site;
	for (size_t i = 0; i <= stepping->inlined_count; i++, step.depth++) {
		step.site = i < stepping->inlined_count ? stepping->inlined[i] : own;
		FS_NEED(fs_array_push(&walk->steps, step));
		if (i && walk->keeps_registers) {
			struct fs_registers same = walk->registers.items[walk->registers.count - 1];
			FS_NEED(fs_array_push(&walk->registers, same));
		}
	}
	return NULL;
}

/*
 * No call precedes a signal's trampoline, and some kernels' rule for it starts only at its first byte. It
 * ends in a system call, so a thread that is inside that call stands just beyond it.
 */
static struct fs_error *find_site(const struct cursor *cursor, uint64_t inside, struct fs_step *step)
{
	const struct fs_site *other = NULL;
	uint64_t beside = step->address - cursor->interrupted;
	FS_TRY(fs_site_get(cursor->mapping, inside, cursor->number, &step->site));
	if (step->site->rule || beside < cursor->mapping->start || beside >= cursor->mapping->end ||
	    (cursor->interrupted && !fs_may_be_returning_from_signal(&cursor->registers)))
		return NULL;
	FS_TRY(fs_site_get(cursor->mapping, beside, cursor->number, &other));
	step->site = other->frame->flags & FS_FRAME_SIGNAL ? other : step->site;
	return NULL;
}

static struct fs_error *take_step(struct fs_walk *walk, struct cursor *cursor)
{
	const uint64_t *values = cursor->registers.value;
	struct fs_step step = { .address = values[FS_REGISTER_IP],
				.sp = values[FS_REGISTER_SP],
				.depth = (uint32_t)walk->steps.count,
				.is_interrupted = cursor->interrupted };
	FS_NEED(!walk->keeps_registers || fs_array_push(&walk->registers, cursor->registers));
	/* A call may be the last instruction of its function, so a return address may lie beyond it. */
	uint64_t inside = step.address - !cursor->interrupted;
	if (!cursor->mapping || inside < cursor->mapping->start || inside >= cursor->mapping->end)
		cursor->mapping = fs_target_find(cursor->input->target, inside);

	struct fs_stepping *said = &cursor->stepping;
	said->inlined_count = 0;
	said->switches_stack = said->caller_is_interrupted = false;
	if (cursor->mapping && cursor->mapping->has_bias) {
		FS_TRY(find_site(cursor, inside, &step));
		step_in_file(walk, cursor, &step);
	} else {
		FS_TRY(step_elsewhere(walk, cursor, &step));
	}
	if (!step.site)
		return NULL;
	FS_TRY(push_step(walk, said, step));

	/* A handler may run on another stack. And vfork, interrupted, holds its return address in a register.
	 */
	bool is_signal_frame = (step.site->frame->flags & FS_FRAME_SIGNAL) ||
			       (!cursor->done && step.site->rule && step.site->rule->is_forged &&
				ask_plug_in(walk, cursor, &step) == FS_STEPPED);
	bool rose = values[FS_REGISTER_SP] > step.sp ||
		    (values[FS_REGISTER_SP] == step.sp && cursor->interrupted);
	if (!cursor->done && !rose && !is_signal_frame && !said->switches_stack)
		finish(walk, cursor, FS_END_CORRUPT);
	cursor->interrupted = is_signal_frame || said->caller_is_interrupted;
	return NULL;
}

uint64_t fs_walk_next_number(void)
{
	static uint64_t walks;
	return ++walks;
}

struct fs_error *fs_walk(struct fs_walk *walk, const struct fs_walk_input *input)
{
	struct fs_chain_overlay overlay;
	struct fs_walk_input overlaid = *input;
	overlaid.memory = fs_chain_overlay(&overlay, input->chain, input->memory);
	input = &overlaid;
	struct cursor cursor = { .input = input,
				 .registers = input->registers,
				 .interrupted = true,
				 .number = fs_walk_next_number() };
	walk->steps.count = walk->registers.count = 0;
	walk->number = cursor.number;
	walk->is_late = false;
	while (!cursor.done) {
		FS_TRY(take_step(walk, &cursor));
		if (!cursor.done && walk->steps.count >= input->depth_max)
			finish(walk, &cursor, FS_END_DEPTH);
	}
	if (input->finish)
		FS_TRY(input->finish(input->step_context, input, walk));
	walk->end = walk->is_late ? FS_END_LATE : walk->end;
	return NULL;
}

struct fs_error *fs_walk_fold(struct fs_walk *walk, bool keep_leaf, struct fs_stack *ret)
{
	const struct fs_step *steps = walk->steps.items;
	size_t count = walk->steps.count;
	FS_NEED(fs_array_reserve(&walk->keys, count));
	for (size_t i = 0; i < count; i++)
		walk->keys.items[i] = fs_hash_short(&steps[i].site->frame->hash) ^ (keep_leaf && i == 0);
	FS_TRY(fs_fold(walk->keys.items, count, &walk->folding));

	const struct fs_folding *folding = &walk->folding;
	FS_NEED(fs_array_reserve(&walk->frames, folding->kept.count));
	for (size_t i = 0; i < folding->kept.count; i++)
		walk->frames.items[i] = steps[folding->kept.items[i]].site->frame;
	*ret = (struct fs_stack){ walk->frames.items, folding->kept.count, folding->folds.items,
				  folding->folds.count, walk->end };
	return NULL;
}

void fs_walk_fini(struct fs_walk *walk)
{
	fs_array_fini(&walk->steps);
	fs_array_fini(&walk->registers);
	fs_folding_fini(&walk->folding);
	fs_array_fini(&walk->keys);
	fs_array_fini(&walk->frames);
}
