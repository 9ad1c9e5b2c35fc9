/*
 * The compiler records the methods that it has inlined only at calls and safepoints. Other code has those of
 * the loop that it is in, or else only the method that was compiled: it lies in no order, so the records
 * beside it say nothing.
 */
#include "agent/runtime/jvm/internal.h"
#include "agent/runtime/jvm/loops.h"

enum {
	SCOPES_MAX = 128,
	METADATA_MAX = 1 << 16,
	LOOP_RECORDS_MAX = 2048,
	RECORD_BYTES_MAX = 16,
};

struct record {
	int64_t offset; /* from the start of the code */
	uint32_t scope; /* 0 if it has none */
};

struct scope {
	uint64_t method;
	int64_t bytecode;
};

/* Outermost first. */
struct scopes {
	struct scope all[SCOPES_MAX];
	size_t count;
};

static size_t count_records(const struct jvm *vm, const struct blob *blob)
{
	return blob->records_end > blob->records
		       ? (blob->records_end - blob->records) / vm->layout.at[RECORD_SIZEOF]
		       : 0;
}

static uint64_t record_field(const struct jvm *vm, const struct blob *blob, size_t index, enum fs_jvm_key key)
{
	return fs_jvm_get(vm, blob->records + index * vm->layout.at[RECORD_SIZEOF], key);
}

static struct record read_record(const struct jvm *vm, const struct blob *blob, size_t index)
{
	if (index >= count_records(vm, blob))
		return (struct record){ -1, 0 };
	return (struct record){ (int32_t)record_field(vm, blob, index, RECORD_PC),
				(uint32_t)record_field(vm, blob, index, RECORD_SCOPE) };
}

/* The index of the first record at `offset` or beyond. */
static size_t find_record(const struct jvm *vm, const struct blob *blob, int64_t offset)
{
	size_t low = 0, high = count_records(vm, blob);
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if ((int32_t)record_field(vm, blob, middle, RECORD_PC) < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Gives none unless they lead out to the blob's own method. */
static void read_scopes(const struct jvm *vm, const struct blob *blob, uint32_t offset, struct scopes *out)
{
	size_t first = SCOPES_MAX;
	out->count = 0;
	while (offset && first) {
		struct fs_jvm_stream stream = fs_jvm_stream_at(vm, blob->scopes + offset);
		offset = fs_jvm_stream_unsigned(&stream);
		uint64_t index = fs_jvm_stream_unsigned(&stream);
		int64_t bytecode = (int64_t)fs_jvm_stream_unsigned(&stream) - 1;
		if (stream.failed || !index || index > METADATA_MAX)
			return;
		out->all[--first] =
			(struct scope){ fs_jvm_word(vm, blob->metadata + (index - 1) * WORD), bytecode };
	}
	if (offset || first == SCOPES_MAX || out->all[first].method != blob->method->address)
		return;
	out->count = SCOPES_MAX - first;
	memmove(out->all, out->all + first, out->count * sizeof *out->all);
}

/* The innermost has no line: that of the poll is the loop's own. */
static void read_loop_scopes(const struct jvm *vm, const struct blob *blob, uint64_t address,
			     struct scopes *out)
{
	uint8_t table[LOOP_RECORDS_MAX * RECORD_BYTES_MAX];
	int32_t offsets[LOOP_RECORDS_MAX];
	size_t count = count_records(vm, blob), stride = vm->layout.at[RECORD_SIZEOF];
	if (count > LOOP_RECORDS_MAX || stride > RECORD_BYTES_MAX ||
	    !fs_memory_read(&vm->space->memory, blob->records, table, count * stride))
		return;
	struct fs_memory copy = { .stack = { 0, table, count * stride } };
	for (size_t i = 0; i < count; i++)
		offsets[i] = (int32_t)fs_jvm_layout_get(&vm->layout, &copy, i * stride, RECORD_PC);
	struct fs_jvm_body body = { &vm->space->memory, blob->code, blob->stubs, offsets, count };
	read_scopes(vm, blob, read_record(vm, blob, fs_jvm_find_loop(&body, address)).scope, out);
	if (out->count)
		out->all[out->count - 1].bytecode = NO_BYTECODE;
}

static void find_scopes(const struct jvm *vm, struct place *place, uint64_t address, bool is_interrupted,
			struct scopes *out)
{
	const struct blob *blob = place->blob;
	/* Where all code has records, each describes the instructions before it. */
	bool is_dense = vm->flags.records_all_code;
	int64_t offset = (int64_t)(address - blob->code);
	size_t index = find_record(vm, blob, offset + (is_dense && is_interrupted));
	struct record next = read_record(vm, blob, index);
	place->has_record = next.offset == offset;
	if (!blob->method || !place->shape.has_saved_fp)
		return;
	if (place->has_record || is_dense)
		read_scopes(vm, blob, next.scope, out);
	else if (vm->flags.polls_in_all_loops)
		read_loop_scopes(vm, blob, address, out);
}

static const struct fs_site *plain_site(const struct blob *blob)
{
	static const enum fixed_site by_kind[] = {
		[COMPILED_METHOD] = SITE_UNSURE,
		[NATIVE_WRAPPER] = SITE_UNSURE,
		[DISPATCH_STUB] = SITE_DISPATCH_STUB,
		[ADAPTER] = SITE_ADAPTER,
		[OTHER_STUB] = SITE_STUB,
	};
	return blob->method ? &blob->method->site : fs_jvm_fixed_site(by_kind[blob->kind]);
}

/* The blob keeps its methods alive, so they are those of now, if it is. */
static bool name_place(struct jvm *vm, struct place *place, const struct scopes *scopes)
{
	const struct blob *blob = place->blob;
	place->site_count = FS_MAX(scopes->count, 1);
	if (!FS_ARENA_NEW(&vm->arena, place->sites, place->site_count))
		return false;
	place->sites[0] = plain_site(blob);
	for (size_t i = 0; i < scopes->count; i++) {
		const struct method *method =
			i ? fs_jvm_method_at(vm, scopes->all[i].method, blob->tenure.until) : blob->method;
		const struct fs_site **site = &place->sites[scopes->count - 1 - i];
		*site = method && (!i || !vm->space->runs || method->tenure.until >= blob->tenure.until)
				? fs_jvm_method_site(vm, method, scopes->all[i].bytecode, i, blob->code)
				: fs_jvm_fixed_site(SITE_UNSURE);
		if (!*site)
			return false;
	}
	return place->sites[0];
}

static bool fill_place(struct jvm *vm, struct place *place, uint64_t address, bool is_interrupted)
{
	const struct blob *blob = place->blob;
	struct fs_jvm_code code = fs_jvm_code_at(vm, address);
	struct scopes scopes = { .count = 0 };
	place->follows_call = fs_jvm_follows_call(&code);
	place->call_target = fs_jvm_call_target(&code, address);
	if (is_interrupted)
		place->shape = fs_jvm_shape_at(&code, (int64_t)(address - blob->entry), blob->prologue,
					       blob->frame_size);
	else if (blob->frame_size)
		place->shape = (struct fs_jvm_shape){ blob->frame_size - WORD, true };
	if (blob->kind == OTHER_STUB && !is_interrupted && !blob->frame_size)
		place->forwards_exception = fs_jvm_forwards_exception(&code, &place->shape);
	if (blob->kind != COMPILED_METHOD)
		return name_place(vm, place, &scopes);
	find_scopes(vm, place, address, is_interrupted, &scopes);
	/* Around a call that it does not record, such as a collector's barrier, code may save registers. */
	if (!is_interrupted && !place->has_record)
		place->shape.depth += fs_jvm_pending_pops(&code, blob->frame_size);
	return name_place(vm, place, &scopes);
}

const struct place *fs_jvm_place_at(struct jvm *vm, uint64_t address, bool is_interrupted, int64_t taken)
{
	const struct blob *blob = fs_jvm_blob_at(vm, address - !is_interrupted, taken);
	uint64_t key[] = { (uintptr_t)blob, address << 1 | is_interrupted };
	bool added = false;
	struct place *place = blob ? fs_map_put(&vm->places, key, sizeof key, sizeof *place, &added) : NULL;
	if (!place || !added)
		return place;
	place->blob = blob;
	if (fill_place(vm, place, address, is_interrupted))
		return place;
	fs_map_remove(&vm->places, place);
	return NULL;
}
