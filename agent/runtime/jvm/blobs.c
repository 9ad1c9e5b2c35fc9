#include "agent/runtime/jvm/internal.h"
#include "common/base/text.h"

#define BLOB_BYTES_MAX (64 * FS_MIB)
#define FRAME_WORDS_MAX (128 * FS_KIB)

enum {
	FREE_SEGMENT = 0xff,
	HOPS_MAX = 4096,
	HEADER_BYTES = 384,
};

/* The start of a block, copied in one read. */
struct header {
	const struct jvm *vm;
	uint64_t blob;
	struct fs_memory memory;
	uint8_t bytes[HEADER_BYTES];
};

static uint64_t get(const struct header *header, enum fs_jvm_key key)
{
	return fs_jvm_layout_get(&header->vm->layout, &header->memory, header->blob, key);
}

/* A small blob may end where the memory does. Its fields are then read one by one. */
static void read_header(const struct jvm *vm, uint64_t blob, struct header *out)
{
	uint64_t block = blob - vm->layout.at[BLOCK_SIZEOF];
	out->vm = vm;
	out->blob = blob;
	out->memory = vm->space->memory;
	if (fs_memory_read(&out->memory, block, out->bytes, sizeof out->bytes))
		out->memory.stack = (struct fs_region){ block, out->bytes, sizeof out->bytes };
}

/* 0 if the block is free. */
static uint64_t identify(const struct header *header, enum blob_kind kind)
{
	const struct fs_jvm_layout *layout = &header->vm->layout;
	if (!fs_jvm_layout_get(layout, &header->memory, header->blob - layout->at[BLOCK_SIZEOF], BLOCK_USED))
		return 0;
	uint64_t key = fs_fold_mix(get(header, BLOB_NAME), get(header, BLOB_SIZE));
	if (kind <= NATIVE_WRAPPER)
		key = fs_fold_mix(fs_fold_mix(key, get(header, NMETHOD_METHOD)), get(header, NMETHOD_ID));
	return key | 1;
}

/* Each segment's byte of the map says how far to go back, towards the block's first. */
static uint64_t find_start(const struct jvm *vm, uint64_t address)
{
	const struct code_heap *heap = fs_jvm_heap_at(vm, address);
	uint64_t segment = heap ? (address - heap->start) >> heap->segment_bits : 0;
	uint8_t back = 0;
	for (size_t hops = 0; heap && hops < HOPS_MAX; hops++, segment -= back) {
		if (!fs_memory_read(&vm->space->memory, heap->map + segment, &back, 1) ||
		    back == FREE_SEGMENT || back > segment)
			break;
		if (!back)
			return heap->start + (segment << heap->segment_bits) + vm->layout.at[BLOCK_SIZEOF];
	}
	return 0;
}

static enum blob_kind find_kind(const struct header *header)
{
	static const struct {
		const char *name;
		enum blob_kind kind;
	} kinds[] = {
		{ "nmethod", COMPILED_METHOD },	       { "native nmethod", NATIVE_WRAPPER },
		{ "vtable chunks", DISPATCH_STUB },    { "InlineCacheBuffer", DISPATCH_STUB },
		{ "MethodHandles adapters", ADAPTER }, { "I2C/C2I adapters", ADAPTER },
	};
	char name[32];
	fs_jvm_library_text(&header->vm->library, get(header, BLOB_NAME), name, sizeof name);
	for (size_t i = 0; i < FS_COUNT(kinds); i++)
		if (fs_equal(name, kinds[i].name))
			return kinds[i].kind;
	return OTHER_STUB;
}

/* Up to version 22, a method's tables follow its code. */
static void read_inner_tables(const struct header *header, struct blob *blob)
{
	blob->entry = get(header, NMETHOD_ENTRY_ADDRESS);
	blob->deopt_handlers[0] = get(header, NMETHOD_DEOPT_ADDRESS);
	blob->deopt_handlers[1] = get(header, NMETHOD_DEOPT_HANDLE_ADDRESS);
	blob->records = blob->start + get(header, NMETHOD_RECORDS);
	blob->records_end = blob->start + get(header, NMETHOD_DEPENDENCIES);
	blob->scopes = get(header, NMETHOD_SCOPES_ADDRESS);
	blob->metadata = blob->start + get(header, NMETHOD_METADATA);
}

static void read_outer_tables(const struct header *header, struct blob *blob)
{
	uint64_t tables = get(header, NMETHOD_IMMUTABLE);
	blob->entry = blob->code + get(header, NMETHOD_ENTRY);
	blob->deopt_handlers[0] = blob->start + get(header, NMETHOD_DEOPT);
	blob->deopt_handlers[1] = blob->start + get(header, NMETHOD_DEOPT_HANDLE);
	blob->records = tables + get(header, NMETHOD_RECORDS);
	blob->records_end = blob->scopes = tables + get(header, NMETHOD_SCOPES);
	blob->metadata = header->vm->layout.width[BLOB_MUTABLE]
				 ? get(header, BLOB_MUTABLE) + get(header, BLOB_RELOCATIONS)
				 : blob->start + get(header, BLOB_DATA) + get(header, NMETHOD_METADATA);
}

static void read_nmethod(struct jvm *vm, const struct header *header, struct blob *blob, int64_t began)
{
	(vm->layout.width[BLOB_CODE_ADDRESS] ? read_inner_tables : read_outer_tables)(header, blob);
	blob->method = fs_jvm_method_at(vm, get(header, NMETHOD_METHOD), began);
	if (blob->method && vm->space->runs && blob->method->tenure.until < began)
		blob->method = NULL;
	blob->original_pc = (uint32_t)get(header, NMETHOD_ORIGINAL_PC);
	blob->stubs = blob->kind == COMPILED_METHOD ? blob->start + get(header, NMETHOD_STUBS) : blob->end;
	if (blob->kind == NATIVE_WRAPPER)
		blob->records_end = blob->records;
}

static struct blob *read_blob(struct jvm *vm, uint64_t address)
{
	int64_t began = fs_clock_boot();
	struct header header;
	struct blob blob = { .start = find_start(vm, address) };
	if (!blob.start)
		return NULL;
	read_header(vm, blob.start, &header);
	uint64_t size = get(&header, BLOB_SIZE), frame_words = get(&header, BLOB_FRAME_WORDS);
	blob.stubs = blob.end = blob.start + size;
	blob.entry = blob.code = get(&header, BLOB_CODE_ADDRESS) ?: blob.start + get(&header, BLOB_CODE);
	blob.kind = find_kind(&header);
	blob.identity = identify(&header, blob.kind);
	blob.frame_size = frame_words < FRAME_WORDS_MAX ? (uint32_t)frame_words * WORD : 0;
	if (!blob.identity || size > BLOB_BYTES_MAX || blob.code <= blob.start || address < blob.code ||
	    address >= blob.end)
		return NULL;
	if (blob.kind <= NATIVE_WRAPPER)
		read_nmethod(vm, &header, &blob, began);
	uint8_t code[FS_JVM_PROLOGUE_MAX] = { 0 };
	if (blob.frame_size &&
	    fs_memory_read(&vm->space->memory, blob.entry, code, FS_MIN(sizeof code, blob.end - blob.entry)))
		blob.prologue = fs_jvm_find_prologue(code, blob.frame_size);
	blob.tenure = fs_jvm_new_tenure(vm, began);
	return fs_arena_copy(&vm->arena, &blob, sizeof blob);
}

/* In place of those that it overlaps. */
static bool remember(struct jvm *vm, struct blob *blob)
{
	if (!fs_array_reserve(&vm->blobs, vm->blobs.count + 1))
		return false;
	struct blob_span *all = vm->blobs.items;
	size_t end = fs_array_count_up_to(&vm->blobs, blob->end - 1), first = end;
	while (first && all[first - 1].blob->end > blob->start)
		first--;
	memmove(all + first + 1, all + end, (vm->blobs.count - end) * sizeof *all);
	all[first] = (struct blob_span){ blob->start, blob };
	vm->blobs.count = vm->blobs.count + 1 - (end - first);
	return true;
}

static bool is_current(struct jvm *vm, struct blob *blob, int64_t taken)
{
	if (!vm->space->runs || blob->tenure.until >= taken)
		return true;
	int64_t began = fs_clock_boot();
	struct header header;
	read_header(vm, blob->start, &header);
	if (identify(&header, blob->kind) != blob->identity)
		return false;
	blob->tenure.until = began;
	return true;
}

const struct blob *fs_jvm_blob_at(struct jvm *vm, uint64_t address, int64_t taken)
{
	size_t count = fs_array_count_up_to(&vm->blobs, address);
	struct blob *known = count ? vm->blobs.items[count - 1].blob : NULL;
	known = known && address >= known->code && address < known->end ? known : NULL;
	if (known && is_current(vm, known, taken))
		return known;
	struct blob *blob = read_blob(vm, address);
	if (blob)
		return remember(vm, blob) ? blob : NULL;
	return vm->space->lags ? known : NULL; /* its tenure has ended, but it still leads to its caller */
}
