/* An async method that has had to wait lives in a box on the heap, which is its task and holds its state. */
#include "agent/runtime/dotnet/assembly/members.h"
#include "agent/runtime/dotnet/assembly/names.h"
#include "agent/runtime/dotnet/heap/reader.h"
#include "common/base/text.h"

enum {
	STATE_RUNNING = -1,
	HOPS_MAX = 12,
	FIRST_ELEMENT = 2 * WORD,
	LISTED_WAITERS_MAX = 8,
};

/* A state machine, which is a struct in optimised code and else an object. */
struct machine {
	uint64_t type, fields;
};

bool fs_awaits_is_box(struct reader *reader, uint64_t table)
{
	static const char *const names[] = { "System.Runtime.CompilerServices.*StateMachineBox<*", NULL };
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	return fs_dotnet_put_type(process_of(reader), table, &name) &&
	       fs_matches_any(names, fs_buffer_text(&name));
}

/* 0 if no object is there. */
static uint64_t type_at(struct reader *reader, uint64_t object)
{
	const struct shape *shape =
		object && object % WORD == 0 ? shape_of(reader, word_at(reader, object)) : NULL;
	return shape && !shape->is_free ? shape->table : 0;
}

static struct machine machine_in(struct reader *reader, uint64_t box)
{
	const struct field *field = fs_field_named(reader, type_at(reader, box), "StateMachine");
	if (!field || field->element == FS_ELEMENT_STRUCT)
		return field ? (struct machine){ field->type, box + WORD + field->offset }
			     : (struct machine){ 0 };
	uint64_t object = word_at(reader, box + WORD + field->offset);
	return (struct machine){ type_at(reader, object), object + WORD };
}

/* A box that has finished, or lies in a pool, has a blank machine. One in use has itself in its builder. */
static bool read_state(struct reader *reader, uint64_t box, struct machine machine, int32_t *ret)
{
	const struct field *state = fs_field_named(reader, machine.type, "<>1__state");
	const struct field *builder = fs_field_named(reader, machine.type, "<>t__builder");
	return state && builder &&
	       fs_memory_read(&reader->memory, machine.fields + state->offset, ret, sizeof *ret) &&
	       *ret >= STATE_RUNNING &&
	       (word_at(reader, machine.fields + builder->offset) == box ||
		word_at(reader, machine.fields + builder->offset + WORD) == box);
}

/* The machine has a field for each type of awaiter, and clears it after use. */
static const char *awaited_type(struct reader *reader, struct machine machine)
{
	struct fields fields = fs_fields_of(reader, machine.type);
	for (size_t i = 0; i < fields.count; i++) {
		uint64_t type =
			fs_starts_with(fields.items[i].name, "<>u__")
				? type_at(reader, word_at(reader, machine.fields + fields.items[i].offset))
				: 0;
		if (type)
			return fs_type_name(reader, type);
	}
	return NULL;
}

/* From a task, or from something that stands between it and its waiter, to the next. */
static uint64_t hop(struct reader *reader, uint64_t object)
{
	static const char *const links[] = {
		"m_continuationObject", "_target", "_continuation", "m_action", "m_task", "_items"
	};
	uint64_t type = type_at(reader, object);
	if (type && shape_of(reader, type)->element_size == WORD) {
		uint64_t length = (uint32_t)word_at(reader, object + WORD), element = 0;
		for (size_t i = 0; !element && i < FS_MIN(length, LISTED_WAITERS_MAX); i++)
			element = word_at(reader, object + FIRST_ELEMENT + i * WORD);
		return element;
	}
	const struct field *source = fs_field_named(reader, type, "_valueTaskSource");
	const struct field *field =
		source ? fs_field_named(reader, source->type, "_continuationState") : NULL;
	if (field)
		return word_at(reader, object + WORD + source->offset + field->offset);
	for (size_t i = 0; !field && i < FS_COUNT(links); i++)
		field = fs_field_named(reader, type, links[i]);
	return field && field->element == FS_ELEMENT_CLASS ? word_at(reader, object + WORD + field->offset)
							   : 0;
}

/* Nothing awaits an async iterator's task, but the promise of its next value. */
static uint64_t first_hop(struct reader *reader, uint64_t box, struct machine machine)
{
	const struct field *promise = fs_field_named(reader, machine.type, "<>v__promiseOfValueOrEnd");
	const struct field *field =
		promise ? fs_field_named(reader, promise->type, "_continuationState") : NULL;
	return field ? word_at(reader, machine.fields + promise->offset + field->offset) : hop(reader, box);
}

static uint64_t waiter_of(struct reader *reader, uint64_t box, struct machine machine)
{
	uint64_t object = first_hop(reader, box, machine);
	for (size_t hops = 0; object && hops < HOPS_MAX; hops++, object = hop(reader, object)) {
		uint64_t type = type_at(reader, object);
		if (type && reader->heap->types.items[shape_of(reader, type)->type].traits & FS_TRAIT_TASK)
			return object;
	}
	return 0;
}

static struct fs_error *make_frame(struct reader *reader, uint64_t type, int32_t state, struct fs_frame **ret)
{
	struct dotnet *process = process_of(reader);
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	FS_AUTO(buffer) struct fs_buffer file = { 0 };
	struct fs_type_record record;
	struct loaded *home = fs_type_record_read(&reader->memory, process->layout, type, &record)
				      ? fs_dotnet_assembly_of(process, &record, fs_clock_boot())
				      : NULL;
	struct fs_assembly *assembly = home ? home->image->assembly : NULL;
	uint32_t method = home ? fs_assembly_find_method(assembly, record.row, "MoveNext") : 0, offset = 0,
		 line = 0;
	if (!method || !fs_assembly_put_method(assembly, method, &name))
		fs_buffer_puts(&name, fs_type_name(reader, type));
	struct fs_pdb *pdb = method ? fs_dotnet_pdb(process, home) : NULL;
	bool has_line = pdb && fs_assembly_find_await(assembly, method, state, &offset) &&
			fs_pdb_find_line(pdb, method, offset, &file, &line);
	struct fs_frame frame = { .function = fs_buffer_text(&name),
				  .module = home ? fs_assembly_file_name(assembly) : "",
				  .runtime = FS_RUNTIME_DOTNET,
				  .file = has_line ? fs_buffer_text(&file) : "",
				  .line = has_line ? line : 0 };
	FS_TRY(fs_frame_seal(&frame));
	FS_NEED(*ret = fs_frame_dup(&reader->heap->arena, &frame));
	return NULL;
}

struct fs_error *fs_awaits_read(void *state, fs_heap_awaits *out)
{
	struct reader *reader = state;
	const struct fs_heap *heap = reader->heap;
	FS_AUTO(map) struct fs_map frames = { 0 };
	for (size_t i = 0; i < heap->objects.count; i++) {
		uint64_t box = heap->objects.items[i].address;
		int32_t stage = 0;
		if (!(heap->types.items[heap->objects.items[i].type].traits & FS_TRAIT_TASK))
			continue;
		FS_TRY(fs_reader_check_time(reader));
		struct machine machine = machine_in(reader, box);
		if (!read_state(reader, box, machine, &stage))
			continue;
		uint64_t key[] = { machine.type, (uint64_t)stage };
		struct fs_frame **frame = fs_map_put(&frames, key, sizeof key, sizeof(void *), NULL);
		FS_NEED(frame);
		if (!*frame)
			FS_TRY(make_frame(reader, machine.type, stage, frame));
		const char *awaited = stage == STATE_RUNNING ? "nothing, as a thread is running it"
							     : awaited_type(reader, machine);
		FS_NEED(fs_array_push(out, (struct fs_heap_await){ box, *frame, awaited,
								   waiter_of(reader, box, machine) }));
	}
	return NULL;
}
