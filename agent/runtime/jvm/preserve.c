/*
 * Runs the readers of this folder over a held process, so that the capture keeps the pages that they touch.
 * Nothing is unwound meanwhile: any word of a stack that points into the code cache is taken for a return
 * address, and for that of an interpreted frame too.
 */
#include "agent/runtime/jvm/internal.h"
#include "common/base/text.h"

#define CHUNK (64 * FS_KIB)

enum {
	ADDRESSES_MAX = 1 << 15,
	STUB_BYTES = 2048,
};

struct keeper {
	const struct fs_dying *dying;
	const struct fs_proc_mapping *library;
	struct jvm vm;
	struct fs_map seen; /* addresses of code and of bytecodes */
};

static void fs_cleanup_keeper(struct keeper *keeper)
{
	fs_jvm_forget(&keeper->vm);
	fs_map_fini(&keeper->seen);
}

static uint64_t find_symbol(const void *context, const char *name)
{
	const struct keeper *keeper = context;
	return keeper->dying->find_symbol(keeper->dying, keeper->library, name);
}

static bool is_new(struct keeper *keeper, uint64_t address)
{
	bool added = false;
	return fs_map_count(&keeper->seen) < ADDRESSES_MAX &&
	       fs_map_put(&keeper->seen, &address, sizeof address, 0, &added) && added;
}

/* A signal's frame holds an address that is no return address. And a stub is known by its caller's call. */
static void keep_code(struct keeper *keeper, uint64_t address)
{
	struct jvm *vm = &keeper->vm;
	if (!fs_jvm_heap_at(vm, address) || !is_new(keeper, address))
		return;
	struct fs_jvm_code code = fs_jvm_code_at(vm, address);
	fs_jvm_blob_at(vm, fs_jvm_call_target(&code, address), 0);
	if (fs_jvm_is_interpreter(vm, address))
		return;
	const struct place *place = fs_jvm_place_at(vm, address, false, 0);
	fs_jvm_place_at(vm, address, true, 0);
	if (place && place->blob->kind == OTHER_STUB)
		fs_jvm_word(vm, address + STUB_BYTES); /* its way out may be on the next page */
}

/* Its last bytecode has it read the whole table of lines. */
static void keep_frame(struct keeper *keeper, const struct fs_memory *stack, uint64_t frame,
		       uint64_t stack_end)
{
	uint64_t sender = fs_memory_word(stack, frame + FS_JVM_SLOT_SENDER_SP, WORD);
	uint64_t address = sender > frame && sender <= stack_end
				   ? fs_memory_word(stack, frame + FS_JVM_SLOT_METHOD, WORD)
				   : 0;
	const struct method *method =
		address && is_new(keeper, address) ? fs_jvm_method_at(&keeper->vm, address, 0) : NULL;
	if (method)
		fs_jvm_method_site(&keeper->vm, method, (int64_t)method->code_size - 1, false, 0);
}

static void scan_stack(struct keeper *keeper, struct fs_span span)
{
	static uint64_t words[CHUNK / WORD];
	for (uint64_t at = span.start - span.start % WORD; at < span.end; at += CHUNK) {
		struct fs_memory stack = keeper->dying->memory;
		size_t size = FS_MIN(CHUNK, span.end - at);
		if (!fs_memory_read(&stack, at, words, size))
			return;
		stack.stack = (struct fs_region){ at, (const uint8_t *)words, size };
		for (size_t i = 0; i < size / WORD; i++) {
			if (!fs_jvm_heap_at(&keeper->vm, words[i]))
				continue;
			keep_code(keeper, words[i]);
			keep_frame(keeper, &stack, at + i * WORD - FS_JVM_SLOT_RETURN, span.end);
		}
	}
}

static const struct fs_proc_mapping *find_library(const struct fs_dying *dying)
{
	for (size_t i = 0; dying->word_size == WORD && i < dying->mapping_count; i++)
		if (dying->mappings[i].executable &&
		    fs_starts_with(fs_path_name(dying->mappings[i].path), FS_JVM_LIBRARY))
			return &dying->mappings[i];
	return NULL;
}

void fs_jvm_preserve(const struct fs_dying *dying, const struct fs_keeping *keeping)
{
	FS_AUTO(keeper) struct keeper keeper = { .dying = dying, .library = find_library(dying) };
	if (!keeper.library)
		return;
	const struct fs_space *space = keeping->space;
	struct jvm *vm = &keeper.vm;
	space->claim(space->context);
	*vm = (struct jvm){
		.space = space,
		.library = { .memory = &space->memory, .find_symbol = find_symbol, .context = &keeper },
		.wants_lines = true
	};
	if (!fs_jvm_is_ready(vm, FS_NEVER))
		return;
	fs_jvm_explain(vm, &dying->exit, &(struct fs_findings){ 0 });
	fs_jvm_describe(vm, &(struct fs_target){ .program = "java" }, &(struct fs_application){ 0 });
	for (size_t i = 0; i < keeping->address_count; i++)
		keep_code(&keeper, keeping->addresses[i]);
	for (size_t i = 0; i < keeping->stack_count; i++)
		scan_stack(&keeper, keeping->stacks[i]);
}
