/* The arguments and locals of managed frames. The DAC has their places, and a PDB the names of the locals. */
#include <inttypes.h>

#include "agent/runtime/dotnet/assembly/members.h"
#include "agent/runtime/dotnet/heap/reader.h"
#include "common/base/text.h"

#define NO_VALUE "optimised out"

static void put_wide(struct fs_buffer *out, const uint16_t *text, size_t size_max)
{
	size_t size = 0;
	while (size < size_max && text[size])
		size++;
	fs_put_utf16(out, text, size);
}

enum naming fs_variable_put_name(struct reader *reader, const struct fs_dac_variable *variable,
				 bool is_interrupted, struct fs_buffer *out)
{
	if (variable->is_argument || variable->depth) {
		FS_AUTO(buffer) struct fs_buffer raw = { 0 };
		put_wide(&raw, variable->name, FS_DAC_NAME_MAX);
		if (raw.size)
			fs_field_put_spelled(out, fs_buffer_text(&raw));
		else
			fs_buffer_printf(out, "argument%u", variable->index);
		return NAMED;
	}
	struct dotnet *process = process_of(reader);
	uint64_t inside = variable->ip - !is_interrupted;
	const struct part *part =
		fs_dotnet_code_at(process, fs_target_find(process->target, inside), inside, fs_clock_boot())
			.part;
	struct fs_pdb *pdb = part && part->home ? fs_dotnet_pdb(process, part->home) : NULL;
	uint32_t offset = 0;
	if (!pdb)
		return NO_PDB;
	bool has_offset = fs_dotnet_il_offset(process, part, inside, &offset);
	if (fs_pdb_put_local(pdb, part->row, has_offset ? offset : FS_ANY_IL_OFFSET, variable->index, out))
		return NAMED;
	return fs_pdb_put_local(pdb, part->row, FS_ANY_IL_OFFSET, variable->index, out) ? OUT_OF_SCOPE
											: COMPILERS_OWN;
}

static void put_type(struct fs_buffer *out, const struct fs_dac_variable *variable)
{
	FS_AUTO(buffer) struct fs_buffer raw = { 0 };
	put_wide(&raw, variable->type, FS_DAC_TYPE_MAX);
	fs_type_put_name(out, fs_buffer_text(&raw));
	if (!variable->type[FS_DAC_TYPE_MAX - 2])
		return;
	/* It has been cut, and must not look whole. */
	while (out->size && out->data[out->size - 1] == '>')
		fs_buffer_truncate(out, out->size - 1);
	fs_buffer_puts(out, "…");
}

/* The DAC takes the `this` of a struct's method for a reference, but it is the struct's address. */
static bool is_this_of_struct(struct reader *reader, const struct fs_dac_variable *variable)
{
	return variable->is_argument && !variable->depth && variable->value &&
	       memcmp(variable->name, u"this", sizeof u"this") == 0 &&
	       !shape_of(reader, word_at(reader, variable->value));
}

static void put_scalar(struct reader *reader, struct fs_buffer *out, const struct fs_dac_variable *variable)
{
	FS_AUTO(buffer) struct fs_buffer type = { 0 };
	put_type(&type, variable);
	const struct fs_primitive *primitive = fs_primitive_named(fs_buffer_text(&type), type.size);
	if (!variable->has_value)
		fs_buffer_puts(out, variable->depth ? "..." : NO_VALUE);
	else if (is_this_of_struct(reader, variable))
		fs_buffer_printf(out, "0x%" PRIx64 " (raw)", variable->value);
	else if (variable->kind == FS_DAC_REFERENCE)
		fs_value_put_reference(reader, out, variable->value, NULL);
	else if (primitive && primitive->size)
		fs_value_put_number(out, primitive, variable->value);
	else
		fs_buffer_printf(out, "0x%" PRIx64 "%s", variable->value,
				 variable->kind == FS_DAC_PRIMITIVE ? "" : " (raw)");
}

/* Returns what follows the variable and its fields. */
// NOLINTNEXTLINE(misc-no-recursion): each level is one deeper, of at most 255
static const struct fs_dac_variable *put_value(struct reader *reader, struct fs_buffer *out,
					       const struct fs_dac_variable *variable,
					       const struct fs_dac_variable *end)
{
	const struct fs_dac_variable *field = variable + 1;
	if (field == end || field->depth <= variable->depth) {
		put_scalar(reader, out, variable);
		return field;
	}
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	put_wide(&name, field->name, FS_DAC_NAME_MAX);
	if (fs_equal(fs_buffer_text(&name), FS_ENUM_FIELD))
		put_scalar(reader, out, field);
	bool is_first = true, is_shown = !fs_equal(fs_buffer_text(&name), FS_ENUM_FIELD);
	while (field < end && field->depth > variable->depth) {
		if (!is_shown) {
			field++;
			continue;
		}
		fs_buffer_puts(out, is_first ? "{" : ", ");
		is_first = false;
		if (!*field->name || out->size > STRUCT_TEXT_MAX) {
			fs_buffer_puts(out, "...");
			is_shown = false;
			continue;
		}
		fs_variable_put_name(reader, field, false, out);
		fs_buffer_puts(out, " = ");
		field = put_value(reader, out, field, end);
	}
	fs_buffer_puts(out, is_first ? "" : "}");
	return field;
}

static struct fs_error *add_variable(struct reader *reader, const struct fs_dac_variable *variable,
				     const struct fs_dac_variable *end, bool is_interrupted,
				     fs_heap_values *out)
{
	struct fs_arena *arena = &reader->heap->arena;
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	FS_AUTO(buffer) struct fs_buffer type = { 0 };
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	enum naming naming = fs_variable_put_name(reader, variable, is_interrupted, &name);
	if (naming == NO_PDB && variable->has_value)
		fs_buffer_printf(&name, "local%u", variable->index);
	else if (naming != NAMED)
		return NULL;
	put_type(&type, variable);
	put_value(reader, &text, variable, end);
	struct fs_heap_value value = { fs_arena_strdup(arena, fs_buffer_text(&name)),
				       fs_arena_strdup(arena, fs_buffer_text(&type)),
				       fs_arena_strdup(arena, fs_buffer_text(&text)),
				       .ip = variable->ip,
				       .sp = variable->sp,
				       .is_argument = variable->is_argument };
	FS_NEED(value.name && value.type && value.text && fs_array_push(out, value));
	return NULL;
}

struct fs_error *fs_variables_read(void *state, size_t thread, size_t depth, fs_heap_values *out)
{
	struct reader *reader = state;
	const struct fs_heap_thread *held = &reader->subject->threads[thread];
	if (!held->registers)
		return NULL;
	struct fs_dac_request request = fs_reader_thread_request(reader, FS_DAC_VARIABLES, thread);
	request.count = depth;
	FS_AUTO(array) dac_variables variables = { 0 };
	fs_reader_try(reader, &request);
	FS_TRY(fs_reader_check_time(reader));
	FS_NEED(fs_dac_take(&reader->dac, &variables));
	if (!reader->dac.helper.pid)
		return fs_heap_say(
			reader->heap, &reader->heap->notes,
			"Thread %d has no managed variables: the runtime's debugging library failed on it.",
			held->tid);
	if (reader->dac.has_failed && variables.count)
		FS_TRY(fs_heap_say(reader->heap, &reader->heap->notes,
				   "Only the innermost %zu managed frames of a thread have variables.",
				   depth));
	uint64_t ip = fs_registers_from_ptrace(held->registers).value[FS_REGISTER_IP];
	FS_ARRAY_EACH(variable, &variables)
		if (!variable->depth)
			FS_TRY(add_variable(reader, variable, variables.items + variables.count,
					    variable->ip == ip, out));
	return NULL;
}
