/*
 * A Throwable records its trace when it is made, in chunks. A chunk is an array of arrays, each with one item
 * for each frame. It looks the same whether the frames were interpreted, compiled or inlined.
 */
#include "agent/runtime/jvm/internal.h"

enum {
	EXCEPTIONS_MAX = 16,
	TRACE_MAX = 1024,      /* also the VM's default */
	METHODS_MAX = 1 << 19, /* that are looked at for all the traces of one death */
	/* In a chunk. */
	IDS = 0,
	BYTECODES = 1,
	CLASSES = 2,
	NAMES = 3,
	NEXT_FROM_END = 2,
};

/* Offsets into a Throwable. */
struct fields {
	uint64_t message, cause, trace, depth;
};

static uint64_t method_id(const struct jvm *vm, uint64_t method)
{
	return fs_jvm_get(vm, fs_jvm_get(vm, method, METHOD_BODY), BODY_ID);
}

/* A method's ID is its place among those of its class, unless that was redefined or loaded from an archive.
 */
static struct method *find_method(struct jvm *vm, uint64_t class, uint64_t id)
{
	uint64_t methods = fs_jvm_get(vm, class, CLASS_METHODS),
		 count = fs_memory_word(&vm->space->memory, methods, sizeof(uint32_t));
	for (size_t i = 0; i < count && vm->methods_searched < METHODS_MAX; i++, vm->methods_searched++) {
		uint64_t method = fs_jvm_word(vm, methods + WORD + (id + i) % count * WORD);
		if (method_id(vm, method) == id)
			return fs_jvm_method_at(vm, method, FS_NEVER);
	}
	return NULL;
}

static bool was_redefined(struct jvm *vm, uint64_t mirror)
{
	if (!vm->redefinitions_field)
		vm->redefinitions_field =
			fs_jvm_field_offset(vm, fs_jvm_class_of(vm, mirror), "classRedefinedCount");
	return !vm->redefinitions_field ||
	       fs_memory_word(&vm->space->memory, mirror + vm->redefinitions_field, sizeof(uint32_t));
}

static const struct fs_site *read_frame(struct jvm *vm, const struct java_array columns[static NAMES + 1],
					size_t row)
{
	uint64_t mirror = fs_jvm_array_object(vm, columns[CLASSES], row);
	uint64_t class = mirror ? fs_jvm_word(vm, mirror + fs_jvm_get(vm, 0, VM_MIRROR_CLASS)) : 0;
	const struct method *method = find_method(vm, class, fs_jvm_array_number(vm, columns[IDS], row));
	if (!method || method->name != fs_jvm_array_number(vm, columns[NAMES], row))
		return fs_jvm_fixed_site(SITE_UNSURE);
	/* The low half is a version of the class. It is not 0 for one from the archive either. */
	uint64_t place = fs_jvm_array_number(vm, columns[BYTECODES], row);
	bool is_stale = (place & UINT16_MAX) && was_redefined(vm, mirror);
	return fs_jvm_method_site(vm, method, is_stale ? NO_BYTECODE : (int64_t)(place >> 16), false, 0);
}

static void read_trace(struct jvm *vm, uint64_t chunk, uint64_t depth, struct fs_exception *out)
{
	struct fs_step *steps;
	size_t wanted = FS_MIN(depth, TRACE_MAX);
	if (!wanted || !FS_ARENA_NEW(&vm->arena, steps, wanted))
		return;
	out->trace = steps;
	out->is_trace_cut = true;
	while (out->trace_count < wanted) {
		struct java_array parts = fs_jvm_array(vm, chunk), columns[NAMES + 1];
		for (size_t i = 0; i < FS_COUNT(columns); i++)
			columns[i] = fs_jvm_array(vm, fs_jvm_array_object(vm, parts, i));
		if (!columns[IDS].length)
			return;
		for (size_t row = 0; row < columns[IDS].length && out->trace_count < wanted; row++) {
			struct fs_step *step = &steps[out->trace_count];
			if (!(step->site = read_frame(vm, columns, row)))
				return;
			step->depth = (uint32_t)out->trace_count++;
		}
		chunk = fs_jvm_array_object(vm, parts, parts.length - NEXT_FROM_END);
	}
	out->is_trace_cut = depth >= TRACE_MAX;
}

static bool add(struct jvm *vm, uint64_t object, const struct fields *fields)
{
	FS_AUTO(buffer) struct fs_buffer type = { 0 };
	FS_AUTO(buffer) struct fs_buffer message = { 0 };
	if (!fs_jvm_name_class(vm, fs_jvm_class_of(vm, object), &type))
		return false;
	fs_jvm_put_string(vm, fs_jvm_reference_at(vm, object + fields->message), &message);
	struct fs_exception exception = { fs_arena_strdup(&vm->arena, fs_buffer_text(&type)),
					  fs_arena_strdup(&vm->arena, fs_buffer_text(&message)),
					  .depth = (unsigned)vm->exceptions.count };
	read_trace(vm, fs_jvm_reference_at(vm, object + fields->trace),
		   fs_memory_word(&vm->space->memory, object + fields->depth, sizeof(uint32_t)), &exception);
	return exception.type && exception.message && fs_array_push(&vm->exceptions, exception);
}

static uint64_t throwable_class(const struct jvm *vm, uint64_t object)
{
	return fs_jvm_find_superclass(vm, fs_jvm_class_of(vm, object), "java/lang/Throwable");
}

void fs_jvm_read_exceptions(struct jvm *vm, uint64_t throwable)
{
	uint64_t class = throwable_class(vm, throwable), seen[EXCEPTIONS_MAX];
	struct fields fields = { fs_jvm_field_offset(vm, class, "detailMessage"),
				 fs_jvm_field_offset(vm, class, "cause"),
				 fs_jvm_field_offset(vm, class, "backtrace"),
				 fs_jvm_field_offset(vm, class, "depth") };
	vm->exceptions.count = vm->methods_searched = 0;
	if (!fields.message || !fields.cause || !fields.trace || !fields.depth)
		return;
	/* One without a cause is its own. */
	for (size_t count = 0; count < EXCEPTIONS_MAX && throwable_class(vm, throwable); count++) {
		for (size_t i = 0; i < count; i++)
			if (seen[i] == throwable)
				return;
		if (!add(vm, throwable, &fields))
			return;
		seen[count] = throwable;
		throwable = fs_jvm_reference_at(vm, throwable + fields.cause);
	}
}
