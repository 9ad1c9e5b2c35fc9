/*
 * Generated code has no unwind tables. A compiled frame has a fixed size, an interpreted one a frame pointer,
 * and a stub whatever its author liked. No caller is believed unless it can have made such a call.
 */
#include "agent/runtime/jvm/internal.h"

#define ENTRY_BARRIER_COOKIE UINT64_MAX /* that stub pushes it before its frame pointer */

enum {
	ARGUMENT_BYTES_MAX = 255 * 2 * WORD,
	SAVED_STATE_BYTES_MAX = 16384,
};

struct move {
	struct jvm *vm;
	struct fs_stepping *stepping;
	uint64_t ip, sp, fp; /* the last is 0 if it is unknown */
	bool left_copy;	     /* a word of the stack could not be read */
};

struct caller {
	uint64_t ip, sp, fp;
};

static uint64_t stack_word(struct move *move, uint64_t address)
{
	uint64_t word = 0;
	bool is_read = fs_memory_read(move->stepping->memory, address, &word, sizeof word);
	move->left_copy |= !is_read;
	return is_read ? word : 0;
}

static uint64_t in_register(const struct move *move, unsigned number)
{
	const struct fs_registers *registers = move->stepping->registers;
	return fs_register_is_known(registers, number) ? registers->value[number] : 0;
}

static bool go_to(struct move *move, struct caller caller)
{
	struct fs_registers *registers = move->stepping->registers;
	registers->value[FS_REGISTER_IP] = caller.ip;
	registers->value[FS_REGISTER_SP] = caller.sp;
	registers->value[FS_REGISTER_FP] = caller.fp;
	registers->known =
		1U << FS_REGISTER_IP | 1U << FS_REGISTER_SP | (caller.fp ? 1U << FS_REGISTER_FP : 0);
	return true;
}

static struct caller caller_by_shape(struct move *move, struct fs_jvm_shape shape)
{
	uint64_t slot = move->sp + shape.depth;
	return (struct caller){ stack_word(move, slot), slot + WORD,
				shape.has_saved_fp ? stack_word(move, slot - WORD) : move->fp };
}

static bool has_frame_pointer(const struct move *move)
{
	return move->fp >= move->sp && move->fp % WORD == 0 && move->fp - move->sp < 1024 * FS_KIB;
}

static struct caller caller_by_frame_pointer(struct move *move)
{
	if (!has_frame_pointer(move))
		return (struct caller){ 0 };
	return caller_by_shape(move, (struct fs_jvm_shape){ (uint32_t)(move->fp - move->sp) + WORD, true });
}

/* Such a caller finds its frame by its frame pointer, wherever the stack pointer is. */
static bool needs_no_sp(const struct jvm *vm, uint64_t address)
{
	return fs_jvm_is_interpreter(vm, address) || address == vm->call_stub_return;
}

static const struct place *return_place(const struct move *move, uint64_t address)
{
	return fs_jvm_is_interpreter(move->vm, address) || !fs_jvm_heap_at(move->vm, address)
		       ? NULL
		       : fs_jvm_place_at(move->vm, address, false, move->stepping->taken);
}

static bool is_deopt_handler(const struct blob *blob, uint64_t address)
{
	return blob->kind == COMPILED_METHOD &&
	       (address == blob->deopt_handlers[0] || address == blob->deopt_handlers[1]);
}

static bool calls_method(const struct move *move, uint64_t address)
{
	const struct place *place = return_place(move, address);
	if (!place)
		return needs_no_sp(move->vm, address);
	return place->has_record || is_deopt_handler(place->blob, address) ||
	       (place->follows_call && place->blob->kind != COMPILED_METHOD);
}

static bool is_native_call(const struct move *move, uint64_t address)
{
	uint8_t code[FS_CALL_SIZE_MAX];
	const struct fs_mapping *mapping =
		move->vm->target ? fs_target_find(move->vm->target, address - 1) : NULL;
	return mapping && mapping->has_bias &&
	       fs_elf_read(mapping->module->elf, address - mapping->bias - sizeof code, code, sizeof code) &&
	       fs_code_last_call(code) != FS_NO_CALL;
}

static bool calls_anything(const struct move *move, uint64_t address)
{
	const struct place *place = return_place(move, address);
	return (place && place->follows_call) || calls_method(move, address) || is_native_call(move, address);
}

/* Stubs jump to one another, also between blobs. */
static bool calls_stub(const struct move *move, uint64_t address)
{
	struct jvm *vm = move->vm;
	const struct place *place = return_place(move, address);
	uint64_t target = place ? place->call_target : 0;
	if (fs_jvm_is_interpreter(vm, address)) {
		struct fs_jvm_code code = fs_jvm_code_at(vm, address);
		target = fs_jvm_call_target(&code, address);
	}
	const struct blob *blob = target && !fs_jvm_is_interpreter(vm, target)
					  ? fs_jvm_blob_at(vm, target, move->stepping->taken)
					  : NULL;
	return blob && blob->kind == OTHER_STUB;
}

static bool return_from_method(struct move *move, struct caller caller)
{
	return calls_method(move, caller.ip) && go_to(move, caller);
}

/* Whether a compiled caller with that stack pointer has a caller in turn. */
static bool fits_stack(struct move *move, struct caller caller)
{
	const struct place *place = return_place(move, caller.ip);
	return place && calls_method(move, stack_word(move, caller.sp + place->shape.depth));
}

/* While arguments are moved, the return address is on top of the stack or in a register. */
static uint64_t find_moving_return(struct move *move)
{
	uint64_t top = stack_word(move, move->sp);
	return calls_method(move, top) ? top : in_register(move, FS_JVM_POPPED_RETURN);
}

static bool leave_adapter(struct move *move)
{
	struct caller before = { find_moving_return(move), move->sp + WORD, move->fp }, after = before;
	if (needs_no_sp(move->vm, before.ip))
		return go_to(move, before);
	after.sp = in_register(move, FS_JVM_SENDER_SP);
	bool was_moved =
		after.sp != before.sp && after.sp - move->sp <= ARGUMENT_BYTES_MAX && fits_stack(move, after);
	return was_moved != fits_stack(move, before) && return_from_method(move, was_moved ? after : before);
}

/* What the instructions from here to the return will do to the stack. */
static struct caller caller_by_reading_on(struct move *move, struct fs_code_bounds bounds, uint64_t tag)
{
	struct jvm *vm = move->vm;
	struct fs_registers registers = *move->stepping->registers;
	struct fs_stepping trial = *move->stepping;
	struct fs_lookahead lookahead = {
		{ vm->target, vm->space }, FS_CONVENTION_C, move->ip, trial.is_interrupted, bounds
	};
	if (!vm->target)
		return (struct caller){ 0 };
	trial.registers = &registers;
	struct fs_way_out way = fs_ways_find(&vm->ways, &lookahead, tag);
	if (!fs_way_out_take(&way, &lookahead.source, false, &trial))
		return (struct caller){ 0 };
	return (struct caller){ registers.value[FS_REGISTER_IP], registers.value[FS_REGISTER_SP],
				registers.value[FS_REGISTER_FP] };
}

/* A stub that leaves by a jump shows no way out. It has a frame pointer, or nothing on the stack. */
static bool leave_stub(struct move *move, const struct place *place)
{
	const struct blob *blob = place->blob;
	bool is_interrupted = move->stepping->is_interrupted;
	struct caller caller = caller_by_shape(move, place->shape);
	if ((is_interrupted ? blob->prologue.grown : blob->frame_size) && calls_anything(move, caller.ip))
		return go_to(move, caller);
	caller = caller_by_reading_on(move, (struct fs_code_bounds){ blob->code, blob->end }, blob->identity);
	if (calls_anything(move, caller.ip))
		return go_to(move, caller);
	caller = caller_by_shape(move, (struct fs_jvm_shape){ 0 });
	if (is_interrupted && calls_stub(move, caller.ip))
		return go_to(move, caller);
	if (place->forwards_exception) {
		caller = caller_by_shape(move, place->shape);
		return calls_anything(move, caller.ip) && go_to(move, caller);
	}
	caller = caller_by_frame_pointer(move);
	if (caller.ip == ENTRY_BARRIER_COOKIE)
		caller = (struct caller){ stack_word(move, caller.sp), caller.sp + WORD, caller.fp };
	return calls_stub(move, caller.ip) && go_to(move, caller);
}

/* It keeps its stack pointer in a register while the VM mends the call that led to it. */
static bool leave_calling_adapter(struct move *move)
{
	uint64_t slot = in_register(move, FS_JVM_SENDER_SP);
	return slot > move->sp && slot - move->sp <= SAVED_STATE_BYTES_MAX &&
	       return_from_method(move, (struct caller){ stack_word(move, slot), slot + WORD, move->fp });
}

/* The VM has a few functions in assembly, which have no unwind tables. */
static enum fs_stepped leave_assembly(struct move *move)
{
	const struct fs_mapping *mapping = move->stepping->mapping;
	if (move->stepping->site->rule || !move->stepping->is_interrupted || !mapping || !move->vm->module ||
	    mapping->module != move->vm->module)
		return FS_NOT_MINE;
	struct fs_lookahead lookahead = { { move->vm->target, move->vm->space },
					  FS_CONVENTION_C,
					  move->ip,
					  true,
					  { mapping->start, mapping->end } };
	struct fs_way_out way = fs_ways_find(&move->vm->ways, &lookahead, 0);
	return fs_way_out_take(&way, &lookahead.source, true, move->stepping) ? FS_STEPPED : FS_STOPPED;
}

static bool leave_method(struct move *move, const struct place *place)
{
	const struct blob *blob = place->blob;
	struct fs_stepping *stepping = move->stepping;
	/* After a method's code come the jumps through which it calls interpreted ones. */
	if (stepping->is_interrupted && move->ip >= blob->stubs) {
		struct caller caller = caller_by_shape(move, (struct fs_jvm_shape){ 0 });
		if (caller.ip > blob->code && caller.ip <= blob->stubs) {
			stepping->site = fs_jvm_fixed_site(SITE_DISPATCH_STUB);
			stepping->inlined_count = 0;
			return return_from_method(move, caller);
		}
	}
	return return_from_method(move, caller_by_shape(move, place->shape));
}

/* A frame whose code was retired returns to a handler, and keeps where it was. */
static const struct place *find_place(struct move *move)
{
	const struct fs_stepping *stepping = move->stepping;
	const struct place *place =
		fs_jvm_place_at(move->vm, move->ip, stepping->is_interrupted, stepping->taken);
	if (!place || !is_deopt_handler(place->blob, move->ip))
		return place;
	const struct place *original =
		return_place(move, stack_word(move, move->sp + place->blob->original_pc));
	return original && original->blob == place->blob ? original : place;
}

static bool leave_blob(struct move *move)
{
	struct fs_stepping *stepping = move->stepping;
	const struct place *place = find_place(move);
	stepping->site = fs_jvm_fixed_site(SITE_UNSURE);
	if (!place)
		return false;
	if (fs_jvm_was_there(move->vm, place->blob->tenure, stepping->taken)) {
		stepping->inlined = place->sites;
		stepping->inlined_count = place->site_count - 1;
		stepping->site = place->sites[stepping->inlined_count];
	}
	if (place->blob->kind == ADAPTER)
		return stepping->is_interrupted ? leave_adapter(move) : leave_calling_adapter(move);
	return place->blob->kind <= DISPATCH_STUB ? leave_method(move, place) : leave_stub(move, place);
}

/* The frame also points into the method's constants and code, which proves that it is that method's. */
static bool name_interpreted(struct move *move)
{
	struct fs_stepping *stepping = move->stepping;
	uint64_t address = stack_word(move, move->fp + FS_JVM_SLOT_METHOD),
		 bytecode = stack_word(move, move->fp + FS_JVM_SLOT_BYTECODE),
		 live = stepping->is_interrupted ? in_register(move, FS_JVM_BYTECODE) : 0;
	const struct method *method = fs_jvm_method_at(move->vm, address, stepping->taken);
	if (!method || method->pool_cache != stack_word(move, move->fp + FS_JVM_SLOT_POOL_CACHE) ||
	    (bytecode && bytecode - method->code > method->code_size))
		return false;
	bytecode = live - method->code < method->code_size ? live : bytecode;
	stepping->site = fs_jvm_was_there(move->vm, method->tenure, stepping->taken)
				 ? fs_jvm_method_site(move->vm, method, (int64_t)(bytecode - method->code),
						      false, move->ip)
				 : fs_jvm_fixed_site(SITE_UNSURE);
	return true;
}

static bool leave_interpreted_frame(struct move *move)
{
	struct caller caller = caller_by_frame_pointer(move);
	bool has_pushed_sp = move->sp < move->fp;
	caller.sp = has_pushed_sp ? stack_word(move, move->fp + FS_JVM_SLOT_SENDER_SP)
				  : in_register(move, FS_JVM_SENDER_SP);
	return caller.sp > move->fp && return_from_method(move, caller);
}

static bool leave_unbuilt_frame(struct move *move, const struct method_entry *entry)
{
	const uint64_t last_instruction_size = 3;
	struct caller caller = { find_moving_return(move), in_register(move, FS_JVM_SENDER_SP), move->fp };
	if (move->ip + last_instruction_size == entry->frame_start)
		caller.ip = stack_word(move, move->sp + WORD);
	return move->stepping->is_interrupted && caller.sp >= move->sp && return_from_method(move, caller);
}

static bool leave_ended_frame(struct move *move, struct fs_jvm_leaving leaving)
{
	struct caller caller = { leaving.is_on_stack ? stack_word(move, move->sp)
						     : in_register(move, leaving.return_register),
				 in_register(move, leaving.sp_register), move->fp };
	return return_from_method(move, caller);
}

static const struct method_entry *find_entry(const struct jvm *vm, uint64_t address)
{
	for (const struct method_entry *entry = vm->entries; entry < vm->entries + vm->entry_count; entry++)
		if (address >= entry->start && address < entry->end)
			return entry;
	return NULL;
}

static bool leave_interpreter(struct move *move)
{
	struct fs_stepping *stepping = move->stepping;
	const struct method_entry *entry = find_entry(move->vm, move->ip);
	stepping->site = fs_jvm_fixed_site(SITE_INTERPRETER);
	if (entry && move->ip < entry->frame_start)
		return leave_unbuilt_frame(move, entry);
	if (stepping->is_interrupted) {
		struct fs_jvm_code code = fs_jvm_code_at(move->vm, move->ip);
		struct fs_jvm_leaving leaving;
		if (fs_jvm_is_leaving(&code, &leaving))
			return leave_ended_frame(move, leaving);
	}
	if (!has_frame_pointer(move))
		return false;
	bool is_being_built = entry && stepping->is_interrupted && move->fp - move->sp < FS_JVM_FIXED_FRAME;
	return (is_being_built || name_interpreted(move)) && leave_interpreted_frame(move);
}

/* The way from C++ into Java. */
static bool leave_call_stub(struct move *move)
{
	struct caller caller = caller_by_frame_pointer(move);
	move->stepping->site = fs_jvm_fixed_site(SITE_CALL_STUB);
	return caller.ip && go_to(move, caller);
}

enum fs_stepped fs_jvm_step(void *context, struct fs_stepping *stepping)
{
	struct move move = { .vm = context, .stepping = stepping };
	struct jvm *vm = move.vm;
	move.ip = in_register(&move, FS_REGISTER_IP);
	move.sp = in_register(&move, FS_REGISTER_SP);
	move.fp = in_register(&move, FS_REGISTER_FP);
	if (stepping->site)
		return leave_assembly(&move);
	if (!fs_jvm_is_ready(vm, stepping->taken) || !fs_jvm_heap_at(vm, move.ip))
		return FS_NOT_MINE;
	if (vm->last_walk != stepping->walk)
		fs_jvm_trim(vm);
	vm->last_walk = stepping->walk;
	fs_jvm_count_frees(vm, stepping->taken);

	bool has_left = move.ip == vm->call_stub_return	     ? leave_call_stub(&move)
			: fs_jvm_is_interpreter(vm, move.ip) ? leave_interpreter(&move)
							     : leave_blob(&move);
	if (!stepping->site)
		return FS_NOT_MINE;
	stepping->end = move.left_copy ? FS_END_COPY : FS_END_NO_RULE;
	return has_left ? FS_STEPPED : FS_STOPPED;
}
