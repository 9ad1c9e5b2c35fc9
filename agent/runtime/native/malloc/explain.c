/* A root in words: the variable, register or slot that it is. */
#include <inttypes.h>

#include "agent/runtime/native/malloc/reader.h"
#include "agent/runtime/native/malloc/thread_x86_64.h"
#include "agent/unwind/location.h"

enum {
	/* In which a variable is looked for whose register a callee has saved. */
	CALLERS_MAX = 16
};

/* Tells where a variable is, by what is read for it. */
struct spy {
	const struct fs_memory *memory;
	uint64_t address;
};

struct owner {
	const char *name; /* NULL if none is found */
	uint64_t offset;
	bool is_at_slot; /* else it only has the same value */
};

static bool read_spying(const void *context, uint64_t address, void *out, size_t size)
{
	struct spy *spy = (struct spy *)context;
	spy->address = size == 1 ? address : 0;
	return fs_memory_read(spy->memory, address, out, size);
}

static struct fs_error *find_owner(const struct fs_malloc *reader, const struct fs_heap_root *root,
				   const struct fs_walk *walk, const struct fs_step *step, struct owner *ret)
{
	const struct fs_site *site = step->site;
	struct fs_scope scope = { 0 };
	*ret = (struct owner){ 0 };
	if (!site->module || !site->module->elf || site->frame->flags || step->is_tail_call)
		return NULL;
	FS_TRY(fs_module_scope(site->module, site->address, &scope));
	struct spy spy = { .memory = &reader->subject->memory };
	struct fs_memory memory = { .read = read_spying, .context = &spy };
	struct fs_frame_state frame = { .memory = &memory,
					.registers = walk->registers.items[step->depth],
					.is_interrupted = step->is_interrupted,
					.bias = step->address - !step->is_interrupted - site->address,
					.frame_base = scope.frame_base };
	frame.has_cfa = site->rule && fs_rule_find_cfa(site->rule, &memory, &frame.registers, &frame.cfa);
	if (!step->is_interrupted)
		frame.registers.known &= fs_registers_kept_by_calls(false);
	for (size_t i = 0; i < scope.variable_count && !ret->is_at_slot; i++) {
		const struct fs_variable *variable = &scope.variables[i];
		uint64_t size = variable->type->is_reference ? FS_WORD : variable->type->size ?: FS_WORD, value = 0;
		spy.address = 0;
		if (fs_location_read(&frame, &variable->location, 0, &value, 1) != FS_FOUND)
			continue;
		if (spy.address && root->slot - spy.address < size)
			*ret = (struct owner){ variable->name, root->slot - spy.address, true };
		else if (!spy.address && !ret->name && size == FS_WORD &&
			 fs_location_read(&frame, &variable->location, 0, &value, FS_WORD) == FS_FOUND &&
			 value == root->target)
			ret->name = variable->name;
	}
	return NULL;
}

static struct fs_error *explain_in_frame(struct fs_malloc *reader, const struct fs_heap_root *root,
					 const struct fs_walk *walk, const struct fs_step *step,
					 struct fs_heap_holding *ret)
{
	struct fs_arena *arena = &reader->heap->arena;
	struct owner owner;
	FS_TRY(find_owner(reader, root, walk, step, &owner));
	if (owner.is_at_slot || (owner.name && !root->slot)) {
		FS_NEED((ret->variable = fs_arena_strdup(arena, owner.name)) &&
			(ret->name = owner.offset ? fs_arena_printf(arena, "variable %s+0x%" PRIx64,
								    owner.name, owner.offset)
						  : fs_arena_printf(arena, "variable %s", owner.name)));
		return NULL;
	}
	const struct fs_step *last = &walk->steps.items[walk->steps.count - 1];
	for (size_t i = 0; !owner.name && step < last && i < CALLERS_MAX; i++)
		FS_TRY(find_owner(reader, root, walk, ++step, &owner));
	FS_NEED(!owner.name ||
		(ret->explanation = fs_arena_printf(
			 arena, "The variable %s of %s, which is kept in a register, has this value.",
			 owner.name, step->site->frame->function)));
	return NULL;
}

static const char *offset_text(struct fs_arena *arena, const char *base_name, uint64_t base, uint64_t slot)
{
	return fs_arena_printf(arena, "%s%c0x%" PRIx64, base_name, slot < base ? '-' : '+',
			       slot < base ? base - slot : slot - base);
}

static struct fs_error *explain_variable(struct fs_malloc *reader, const struct fs_heap_root *root,
					 struct fs_heap_holding *ret)
{
	struct fs_arena *arena = &reader->heap->arena;
	const struct fs_malloc_image *image = fs_malloc_image_at(reader, root->slot);
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	bool is_named = false;
	if (root->rank == FS_SOURCE_THREAD_LOCAL) {
		uint64_t pointer = fs_thread_pointer(reader->subject->threads[root->thread].registers);
		is_named = fs_malloc_put_thread_local(reader, pointer - root->slot, &name);
		fs_buffer_puts(&name, is_named ? "" : "storage");
		FS_NEED(ret->place = offset_text(arena, FS_THREAD_POINTER_NAME, pointer, root->slot));
		if (root->slot >= pointer)
			ret->explanation =
				"This is glibc's record of the thread. It holds the values of "
				"pthread_setspecific, "
				"and the thread-local variables of libraries that were loaded late.";
	} else if (image) {
		is_named = fs_malloc_put_global(image, root->slot, &name);
	}
	const char *text = fs_buffer_text(&name), *offset = strrchr(text, '+');
	FS_NEED(!name.failed && (ret->name = fs_arena_printf(arena, "%s %s", root->kind, text)));
	FS_NEED(!is_named ||
		(ret->variable = fs_arena_copy(
			 arena, text, offset && offset[1] == '0' ? (size_t)(offset - text) : name.size)));
	return NULL;
}

struct fs_error *fs_malloc_explain(void *state, const struct fs_heap_root *root, const struct fs_walk *walk,
				   const struct fs_step *step, struct fs_heap_holding *ret)
{
	struct fs_malloc *reader = state;
	struct fs_arena *arena = &reader->heap->arena;
	if (root->rank <= FS_SOURCE_THREAD_LOCAL)
		return explain_variable(reader, root, ret);
	if (root->rank == FS_SOURCE_REGISTER) {
		ret->name = "a register";
		ret->place = fs_register_name((unsigned)root->own[0], false);
	} else {
		ret->name = root->rank == FS_SOURCE_MEMORY  ? "other memory"
			    : root->rank == FS_SOURCE_STACK ? "a stack slot"
							    : "a slot of an alternate stack";
		FS_NEED(ret->place = step ? offset_text(arena, fs_register_name(FS_REGISTER_SP, false),
							step->sp, root->slot)
					  : fs_arena_printf(arena, "0x%" PRIx64, root->slot));
	}
	if (root->rank == FS_SOURCE_MEMORY)
		ret->explanation =
			"That memory is no block, variable or stack in use. It may be another allocator's, a "
			"runtime's or the dynamic linker's, or the stack of a thread that has ended. If the "
			"pointer there is stale, this root holds nothing.";
	return step ? explain_in_frame(reader, root, walk, step, ret) : NULL;
}
