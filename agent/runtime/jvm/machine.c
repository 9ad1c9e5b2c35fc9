#include "agent/runtime/jvm/internal.h"
#include "common/base/text.h"

#define CACHE_BYTES_MAX (6 * FS_MIB)

enum {
	MAP_ENTRY_BYTES = 160,
	CODELETS_MAX = 1024,
	CODELET_BYTES_MAX = 8192,
	SEGMENT_BITS_MAX = 16,
};

bool fs_jvm_has_layout(struct jvm *vm)
{
	if (vm->knowledge == LAYOUT_UNREAD && vm->library.find_symbol)
		vm->knowledge = fs_jvm_layout_read(&vm->library, &vm->layout);
	return vm->knowledge == LAYOUT_KNOWN;
}

static void read_heaps(struct jvm *vm)
{
	const uint64_t *at = vm->layout.at;
	uint64_t list = fs_jvm_get(vm, 0, VM_HEAPS), items = fs_jvm_get(vm, list, LIST_ITEMS),
		 count = fs_jvm_get(vm, list, LIST_LENGTH);
	vm->heap_count = 0;
	for (size_t i = 0; i < FS_MIN(count, HEAPS_MAX); i++) {
		uint64_t address = fs_jvm_word(vm, items + i * WORD);
		struct code_heap heap = { fs_jvm_get(vm, address + at[HEAP_MEMORY], SPACE_START),
					  fs_jvm_get(vm, address + at[HEAP_MEMORY], SPACE_END),
					  fs_jvm_get(vm, address + at[HEAP_MAP], SPACE_START),
					  (unsigned)fs_jvm_get(vm, address, HEAP_SEGMENT_BITS) };
		if (heap.start && heap.segment_bits <= SEGMENT_BITS_MAX)
			vm->heaps[vm->heap_count++] = heap;
	}
}

static bool is_method_entry(const struct jvm *vm, uint64_t codelet)
{
	char name[32];
	fs_jvm_library_text(&vm->library, fs_jvm_get(vm, codelet, CODELET_NAME), name, sizeof name);
	return strstr(name, "method entry point");
}

/* The entries precede the code of the bytecodes. */
static void find_method_entries(struct jvm *vm)
{
	uint8_t code[CODELET_BYTES_MAX];
	uint64_t start = vm->interpreter.start;
	vm->entry_count = 0;
	for (size_t i = 0; i < CODELETS_MAX && start < vm->interpreter.end && vm->entry_count < ENTRIES_MAX &&
			   (int32_t)fs_jvm_get(vm, start, CODELET_BYTECODE) < 0;
	     i++) {
		uint64_t size = fs_jvm_get(vm, start, CODELET_SIZE), read = FS_MIN(size, sizeof code);
		if (is_method_entry(vm, start) && fs_memory_read(&vm->space->memory, start, code, read))
			vm->entries[vm->entry_count++] = (struct method_entry){
				start, start + size, start + (fs_jvm_find_frame_start(code, read) ?: size)
			};
		start += size;
	}
}

bool fs_jvm_is_ready(struct jvm *vm, int64_t taken)
{
	if (vm->has_started || vm->last_try > taken)
		return vm->has_started;
	vm->last_try = fs_clock_boot();
	/* The second Java thread starts when the options are final and the interpreter is whole. */
	if (!fs_jvm_has_layout(vm) || fs_jvm_get(vm, 0, VM_THREAD_COUNT) < 2)
		return false;
	uint64_t queue = fs_jvm_get(vm, 0, VM_INTERPRETER), start = fs_jvm_get(vm, queue, QUEUE_START);
	vm->interpreter = (struct fs_span){ start, start + fs_jvm_get(vm, queue, QUEUE_SIZE) };
	vm->flags = fs_jvm_flags_read(&vm->library, &vm->layout);
	read_heaps(vm);
	find_method_entries(vm);
	vm->call_stub_return = fs_jvm_get(vm, 0, VM_CALL_STUB_RETURN);
	vm->has_started = vm->heap_count && vm->entry_count && vm->call_stub_return;
	if (!vm->has_started && vm->call_stub_return)
		vm->knowledge = LAYOUT_UNKNOWN;
	return vm->has_started;
}

const struct code_heap *fs_jvm_heap_at(const struct jvm *vm, uint64_t address)
{
	for (const struct code_heap *heap = vm->heaps; heap < vm->heaps + vm->heap_count; heap++)
		if (address >= heap->start && address < heap->end)
			return heap;
	return NULL;
}

struct fs_jvm_code fs_jvm_code_at(const struct jvm *vm, uint64_t address)
{
	struct fs_jvm_code code = { 0 };
	const struct fs_memory *memory = &vm->space->memory;
	if (!fs_memory_read(memory, address - FS_JVM_AROUND, code.bytes, sizeof code.bytes) &&
	    !fs_memory_read(memory, address - FS_JVM_AROUND, code.bytes, FS_JVM_AROUND + WORD))
		code = (struct fs_jvm_code){ 0 };
	return code;
}

void fs_jvm_trim(struct jvm *vm)
{
	size_t entries = fs_map_count(&vm->methods) + fs_map_count(&vm->places) + fs_map_count(&vm->sites);
	if (vm->space->runs && vm->arena.used + entries * MAP_ENTRY_BYTES > CACHE_BYTES_MAX)
		fs_jvm_forget(vm);
}

void fs_jvm_forget(struct jvm *vm)
{
	fs_array_fini(&vm->blobs);
	fs_array_fini(&vm->exceptions);
	fs_map_fini(&vm->methods);
	fs_map_fini(&vm->places);
	fs_map_fini(&vm->sites);
	fs_ways_fini(&vm->ways);
	fs_arena_fini(&vm->arena);
}
