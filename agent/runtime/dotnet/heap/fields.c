/* Where the fields of a type lie, from the DAC, and their names, from its assembly. */
#include <inttypes.h>

#include "agent/runtime/dotnet/assembly/members.h"
#include "agent/runtime/dotnet/heap/reader.h"
#include "common/base/text.h"

enum {
	ROW_MASK = 0xffffff,
	TABLE_ELEMENT_TYPE = 48,
	CATEGORY = 0xc0000,
	CATEGORY_STRUCT = 0x40000,
	NO_TABLE = 2, /* the tag of a pointer's type */
	NESTING_MAX = 16,
};

void fs_field_put_name(struct reader *reader, uint64_t owner, uint32_t token, struct fs_buffer *out)
{
	struct dotnet *process = process_of(reader);
	struct fs_type_record record;
	const struct loaded *home = fs_type_record_read(&reader->memory, process->layout, owner, &record)
					    ? fs_dotnet_assembly_of(process, &record, fs_clock_boot())
					    : NULL;
	if (!home || !fs_assembly_put_field(home->image->assembly, token & ROW_MASK, out))
		fs_buffer_printf(out, "[field 0x%x]", token);
}

struct fields fs_fields_of(struct reader *reader, uint64_t table)
{
	bool is_new = false;
	struct fields *known =
		table ? fs_map_put(&reader->fields, &table, sizeof table, sizeof *known, &is_new) : NULL;
	if (!known || !is_new)
		return known ? *known : (struct fields){ 0 };
	FS_AUTO(array) FS_ARRAY(struct fs_dac_field) found = { 0 };
	struct field *fields;
	if (!fs_reader_try(reader, &(struct fs_dac_request){ FS_DAC_FIELDS, .address = table }) ||
	    !fs_dac_take(&reader->dac, &found) || !FS_ARENA_NEW(&reader->heap->arena, fields, found.count))
		return *known;
	fs_array_sort(&found, fs_compare_leading_u64);
	known->items = fields;
	FS_ARRAY_EACH(field, &found) {
		FS_AUTO(buffer) struct fs_buffer name = { 0 };
		fs_field_put_name(reader, field->owner, field->token, &name);
		fields[known->count++] =
			(struct field){ field->offset, field->type & NO_TABLE ? 0 : field->type,
					field->element,
					fs_arena_strdup(&reader->heap->arena, fs_buffer_text(&name)) ?: "" };
	}
	return *known;
}

const struct field *fs_field_named(struct reader *reader, uint64_t table, const char *name)
{
	struct fields fields = fs_fields_of(reader, table);
	for (size_t i = 0; i < fields.count; i++)
		if (fs_equal(fields.items[i].name, name))
			return &fields.items[i];
	return NULL;
}

struct field fs_element_of(struct reader *reader, uint64_t table)
{
	struct field element = { .type = word_at(reader, table + TABLE_ELEMENT_TYPE), .name = "" };
	if (element.type & NO_TABLE)
		return (struct field){ .element = FS_ELEMENT_NATIVE_UINT, .name = "" };
	const char *name = fs_type_name(reader, element.type);
	const struct fs_primitive *primitive =
		strchr(name, '.') ? fs_primitive_named(name, strlen(name)) : NULL;
	bool is_struct = (word_at(reader, element.type) & CATEGORY) == CATEGORY_STRUCT;
	element.element = primitive ? primitive->element : is_struct ? FS_ELEMENT_STRUCT : FS_ELEMENT_CLASS;
	return element;
}

/* Into structs, down to the reference. */
static void put_fields_at(struct reader *reader, uint64_t table, uint64_t offset, struct fs_buffer *out)
{
	for (size_t depth = 0; depth < NESTING_MAX; depth++) {
		struct fields fields = fs_fields_of(reader, table);
		size_t count = fs_count_up_to(fields.items, fields.count, sizeof *fields.items, offset);
		const struct field *field = count ? &fields.items[count - 1] : NULL;
		if (!field || (field->element != FS_ELEMENT_STRUCT && field->offset != offset)) {
			fs_buffer_printf(out, "+0x%" PRIx64, offset);
			return;
		}
		fs_buffer_printf(out, "%s%s", out->size ? "." : "", field->name);
		if (field->element != FS_ELEMENT_STRUCT)
			return;
		table = field->type;
		offset -= field->offset;
	}
}

void fs_fields_put_path(void *state, uint32_t object, uint32_t word, struct fs_buffer *out)
{
	struct reader *reader = state;
	const struct shape *shape =
		shape_of(reader, reader->heap->types.items[reader->heap->objects.items[object].type].key);
	uint64_t offset = (uint64_t)word * WORD;
	if (!shape)
		return;
	if (word == FS_NO_FIELD) {
		fs_buffer_puts(out,
			       shape->loader ? "(its type, or a dependent handle)" : "(a dependent handle)");
	} else if (!shape->element_size) {
		put_fields_at(reader, shape->table, offset - WORD, out);
	} else {
		offset -= shape->base_size - WORD;
		fs_buffer_printf(out, "[%s%" PRIu64 "]",
				 shape->base_size > PLAIN_ARRAY_SIZE ? "element " : "",
				 offset / shape->element_size);
		struct field element = fs_element_of(reader, shape->table);
		if (element.element == FS_ELEMENT_STRUCT)
			put_fields_at(reader, element.type, offset % shape->element_size, out);
	}
}
