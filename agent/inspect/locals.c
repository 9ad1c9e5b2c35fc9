#include "agent/inspect/locals.h"

#include "agent/inspect/locals_value.h"
#include "common/base/text.h"

enum {
	NAME_MAX_BYTES = 255,

	ENTRY_VALUES_MAX = 16, /* that one variable may need, each from a caller further out */
	PACKED_OVERHEAD = 20,
};

struct reading {
	struct fs_locals *locals;
	const struct fs_walk *walk;
	struct fs_region vectors;
	struct fs_memory memory;
	FS_ARRAY(Fs__Variable *) variables;
	/* Of the variable at hand. */
	bool is_late;
	unsigned entry_values;
};

struct frame {
	struct fs_frame_state state; /* first, so that a callback finds the rest */
	struct reading *reading;
	size_t position; /* of its step */
	struct fs_scope scope;
};

void fs_cleanup_locals(struct fs_locals *locals)
{
	fs_buffer_fini(&locals->late_names);
	fs_map_fini(&locals->modules);
}

static void fs_cleanup_reading(struct reading *reading)
{
	fs_array_fini(&reading->variables);
}

static bool read_memory(const void *context, uint64_t address, void *out, size_t size)
{
	struct reading *reading = (struct reading *)context;
	const struct fs_remains *remains = reading->locals->remains;
	struct fs_memory held = fs_remains_memory(remains);
	if (fs_memory_read(&held, address, out, size))
		return true;
	if (!reading->locals->live || !fs_memory_read(reading->locals->live, address, out, size))
		return false;
	size_t count = fs_array_count_up_to(&remains->mappings, address);
	const struct fs_proc_mapping *mapping = count ? &remains->mappings.items[count - 1] : NULL;
	reading->is_late |= !mapping || address >= mapping->end || mapping->writable;
	return true;
}

static bool find_entry_value(const struct fs_frame_state *state, uint64_t number, uint64_t *ret);

static struct fs_error *open_frame(struct reading *reading, size_t position, struct frame *ret)
{
	const struct fs_step *step = &reading->walk->steps.items[position];
	const struct fs_site *site = step->site;
	*ret = (struct frame){ .state.memory = &reading->memory, .reading = reading, .position = position };
	if (!fs_site_is_native(site) || !site->module->elf || site->frame->flags)
		return NULL;
	FS_TRY(fs_module_scope(site->module, site->address, &ret->scope));
	struct fs_frame_state *state = &ret->state;
	state->registers.is_32_bit = !site->module->elf->is_64_bit;
	bool is_interrupted = step->is_interrupted;
	state->bias = step->address - !is_interrupted - site->address;
	if (step->is_tail_call) /* nothing of it is left but its constants */
		return NULL;
	state->is_interrupted = is_interrupted;
	state->registers = reading->walk->registers.items[step->depth];
	state->has_cfa =
		site->rule && fs_rule_find_cfa(site->rule, state->memory, &state->registers, &state->cfa);
	/* The walker carries scratch registers outwards too, as hand-written code may rely on them. */
	if (!is_interrupted)
		state->registers.known &= fs_registers_kept_by_calls(state->registers.is_32_bit);
	state->vectors = position ? (struct fs_region){ 0 } : reading->vectors;
	state->frame_base = ret->scope.frame_base;
	state->find_entry_value = find_entry_value;
	return NULL;
}

static const struct fs_step *step_of(const struct frame *frame)
{
	return &frame->reading->walk->steps.items[frame->position];
}

/* Where the call that the frame is in went; 0 if that is not known. */
static uint64_t find_destination(const struct frame *caller)
{
	const struct fs_step *step = step_of(caller);
	uint8_t code[FS_CALL_SIZE_MAX];
	int32_t distance = 0;
	uint64_t address = 0;
	if (caller->scope.destination.count)
		return fs_location_evaluate(&caller->state, &caller->scope.destination, &address) == FS_FOUND
			       ? address
			       : 0;
	return fs_elf_read(step->site->module->elf, step->site->address + 1 - sizeof code, code,
			   sizeof code) &&
			       fs_code_last_branch(code, true, &distance)
		       ? step->address + (uint64_t)(int64_t)distance
		       : 0;
}

/* Whether the call led to this very function, which no tail call can have entered again since. */
static bool was_called_by(const struct frame *callee, const struct frame *caller)
{
	const struct fs_site *site = step_of(callee)->site;
	struct fs_source_function function;
	return site->function_start &&
	       find_destination(caller) == callee->state.bias + site->function_start &&
	       !fs_failed(fs_module_function(site->module, site->address, &function)) &&
	       function.is_complete && !function.exit_count;
}

static bool find_entry_value(const struct fs_frame_state *state, uint64_t number, uint64_t *ret)
{
	const struct frame *frame = (const struct frame *)state;
	struct reading *reading = frame->reading;
	struct frame caller;
	if (number == UINT64_MAX || frame->position + 1 == reading->walk->steps.count ||
	    reading->entry_values++ >= ENTRY_VALUES_MAX || step_of(frame)[1].is_tail_call ||
	    fs_failed(open_frame(reading, frame->position + 1, &caller)) || !caller.scope.passed_count ||
	    !was_called_by(frame, &caller))
		return false;
	for (size_t i = 0; i < caller.scope.passed_count; i++)
		if (caller.scope.passed[i].number == number)
			return fs_location_evaluate(&caller.state, &caller.scope.passed[i].value, ret) ==
			       FS_FOUND;
	return false;
}

static void note_late(struct fs_locals *locals, const char *name, const char *function)
{
	FS_AUTO(buffer) struct fs_buffer entry = { 0 };
	fs_buffer_printf(&entry, "%s in %.*s", name, NAME_MAX_BYTES, function);
	if (!strstr(fs_buffer_text(&locals->late_names), fs_buffer_text(&entry)) &&
	    locals->late_count++ < FS_LATE_NAMES_MAX)
		fs_buffer_printf(&locals->late_names, "%s%s", locals->late_names.size ? ", " : "",
				 fs_buffer_text(&entry));
}

static struct fs_error *add_variable(const struct frame *frame, const struct fs_variable *variable,
				     size_t index, const Fs__Frame *shown)
{
	struct reading *reading = frame->reading;
	struct fs_locals *locals = reading->locals;
	struct fs_arena *arena = locals->table->arena;
	FS_AUTO(buffer) struct fs_buffer value = { 0 };
	reading->is_late = false;
	reading->entry_values = 0;
	fs_put_variable_value(&value, &frame->state, variable);
	Fs__Variable *message;
	FS_NEED(!value.failed && FS_MESSAGE_NEW(arena, message, variable) &&
		(message->name = fs_text_clean(arena, variable->name, NAME_MAX_BYTES)) &&
		(message->type = fs_text_clean(arena, variable->type->name, NAME_MAX_BYTES)) &&
		(message->value = fs_arena_strdup(arena, fs_buffer_text(&value))) &&
		fs_array_push(&reading->variables, message));
	message->frame = (uint32_t)index;
	message->is_argument = variable->is_argument;
	if (reading->is_late)
		note_late(locals, message->name, shown->function);
	locals->budget -= FS_MIN(locals->budget, PACKED_OVERHEAD + strlen(message->name) +
							 strlen(message->type) + value.size);
	return NULL;
}

/* The step is shown as the frames from `first` up to `end`. */
static struct fs_error *add_step(struct reading *reading, size_t position, const Fs__Stack *stack,
				 size_t first, size_t end)
{
	struct fs_locals *locals = reading->locals;
	Fs__Frame *const *shown = locals->table->frames.items;
	struct frame frame;
	FS_TRY(open_frame(reading, position, &frame));
	const struct fs_module *module = step_of(&frame)->site->module;
	struct fs_locals_module *entry =
		fs_map_put(&locals->modules, &module, sizeof(void *), sizeof *entry, NULL);
	FS_NEED(entry);
	*entry = (struct fs_locals_module){ module, entry->is_described || frame.scope.levels };
	locals->omitted_any |= frame.scope.is_partial || (frame.scope.variable_count && !locals->budget);
	for (size_t index = first; index < end && locals->budget; index++) {
		const Fs__Frame *message = shown[stack->frames[index]];
		size_t level =
			message->flags & FS_FRAME_INLINED ? frame.scope.levels - 1 - (index - first) : 0;
		for (size_t i = 0; i < frame.scope.variable_count; i++)
			if (frame.scope.variables[i].level == level)
				FS_TRY(add_variable(&frame, &frame.scope.variables[i], index, message));
	}
	return NULL;
}

struct fs_error *fs_locals_add(struct fs_locals *locals, const struct fs_walk *walk, struct fs_region vectors,
			       Fs__InspectedThread *inspected)
{
	FS_AUTO(reading) struct reading reading = { .locals = locals, .walk = walk, .vectors = vectors };
	reading.memory = (struct fs_memory){ .read = read_memory, .context = &reading };
	const Fs__Stack *stack = inspected->thread->stack;
	size_t end = 0;
	FS_ARRAY_EACH(position, &walk->folding.kept) {
		size_t first = end++;
		while (end < stack->n_frames &&
		       (locals->table->frames.items[stack->frames[end - 1]]->flags & FS_FRAME_INLINED))
			end++;
		FS_TRY(add_step(&reading, *position, stack, first, end));
	}
	inspected->n_variables = reading.variables.count;
	FS_NEED(!reading.variables.count ||
		(inspected->variables = fs_arena_copy(locals->table->arena, reading.variables.items,
						      reading.variables.count * sizeof(void *))));
	return fs_buffer_check(&locals->late_names);
}
