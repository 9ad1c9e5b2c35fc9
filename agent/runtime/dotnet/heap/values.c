/* Values as text, and `heap show`. */
#include <inttypes.h>

#include "agent/runtime/dotnet/heap/reader.h"
#include "common/base/text.h"

enum {
	STRING_SHOWN_MAX = 200, /* bytes, where it is only referred to */
	STRUCT_DEPTH_MAX = 3,
	ELEMENT_POINTER = 0x0f,
	ELEMENT_BY_REFERENCE = 0x10,
	ELEMENT_FUNCTION = 0x1b,
	ARRAY_BOUNDS = 2 * WORD,
	ARRAY_SIZE_MAX = PLAIN_ARRAY_SIZE + 32 * WORD,
};

/* With as few digits as give the same number back. */
static void put_real(struct fs_buffer *out, double number, bool is_single)
{
	char text[32];
	for (int digits = is_single ? 6 : 15; digits <= 17; digits++) {
		snprintf(text, sizeof text, "%.*g", digits, number);
		if (is_single ? strtof(text, NULL) == (float)number : strtod(text, NULL) == number)
			break;
	}
	fs_buffer_puts(out, text);
}

void fs_value_put_number(struct fs_buffer *out, const struct fs_primitive *primitive, uint64_t bits)
{
	unsigned unused = 64 - 8 * primitive->size;
	union {
		uint64_t bits;
		float single;
		double twice;
	} number = { bits << unused >> unused };
	if (primitive->element == FS_ELEMENT_BOOLEAN) {
		fs_buffer_puts(out, number.bits ? "true" : "false");
	} else if (primitive->element == FS_ELEMENT_CHAR && number.bits >= ' ' && number.bits <= '~') {
		fs_buffer_printf(out, "'%c'", (char)number.bits);
	} else if (primitive->element == FS_ELEMENT_CHAR) {
		fs_buffer_printf(out, "'\\u%04x'", (unsigned)number.bits);
	} else if (primitive->element == FS_ELEMENT_FLOAT || primitive->element == FS_ELEMENT_DOUBLE) {
		put_real(out, primitive->size == WORD ? number.twice : number.single, primitive->size < WORD);
	} else if (primitive->element >= FS_ELEMENT_NATIVE_INT) {
		fs_buffer_printf(out, "0x%" PRIx64, bits);
	} else if (primitive->is_signed) {
		fs_buffer_printf(out, "%" PRId64, (int64_t)(bits << unused) >> unused);
	} else {
		fs_buffer_printf(out, "%" PRIu64, number.bits);
	}
}

static void put_string(struct reader *reader, struct fs_buffer *out, uint64_t object, size_t size_max)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	uint32_t length = (uint32_t)word_at(reader, object + WORD);
	fs_object_put_string(&reader->memory, object, &text);
	size_t size = FS_MIN(text.size, size_max);
	while (size < text.size && (text.data[size] & 0xc0) == 0x80)
		size--;
	fs_buffer_printf(out, "\"%.*s\"", (int)size, fs_buffer_text(&text));
	if (size < text.size || length > FS_STRING_CHARACTERS_MAX)
		fs_buffer_printf(out, "... (%u characters)", length);
}

void fs_value_put_reference(struct reader *reader, struct fs_buffer *out, uint64_t object,
			    struct fs_heap_value *value)
{
	uint64_t words[2];
	const struct shape *shape =
		object % WORD == 0 && fs_memory_read(&reader->memory, object, words, sizeof words)
			? shape_of(reader, words[0])
			: NULL;
	if (!object || !shape || shape->is_free) {
		if (object)
			fs_buffer_printf(out, "0x%" PRIx64 " (no object)", object);
		else
			fs_buffer_puts(out, "null");
		return;
	}
	const char *type = fs_type_name(reader, shape->table);
	if (shape->table == reader->globals.string_type)
		put_string(reader, out, object, STRING_SHOWN_MAX);
	else if (shape->element_size)
		fs_buffer_printf(out, "0x%" PRIx64 " %s of %u", object, type, (uint32_t)words[1]);
	else
		fs_buffer_printf(out, "0x%" PRIx64 " %s", object, type);
	if (!value)
		return;
	value->object = object;
	value->object_type = type;
	value->object_bytes = size_of(shape, words);
	fs_walk_mark(reader, value);
}

static const struct fs_primitive *number_of(uint32_t element)
{
	bool is_pointer =
		element == ELEMENT_POINTER || element == ELEMENT_BY_REFERENCE || element == ELEMENT_FUNCTION;
	for (const struct fs_primitive *primitive = fs_primitives; primitive->name; primitive++)
		if (primitive->size && primitive->element == (is_pointer ? FS_ELEMENT_NATIVE_UINT : element))
			return primitive;
	return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by STRUCT_DEPTH_MAX
static void put_value(struct reader *reader, struct fs_buffer *out, const struct field *field,
		      uint64_t address, unsigned depth, struct fs_heap_value *value)
{
	const struct fs_primitive *number = number_of(field->element);
	if (number) {
		fs_value_put_number(out, number, fs_memory_word(&reader->memory, address, number->size));
		return;
	}
	if (field->element != FS_ELEMENT_STRUCT) {
		fs_value_put_reference(reader, out, word_at(reader, address), value);
		return;
	}
	struct fields inner =
		depth < STRUCT_DEPTH_MAX ? fs_fields_of(reader, field->type) : (struct fields){ 0 };
	if (inner.count == 1 && fs_equal(inner.items[0].name, FS_ENUM_FIELD)) {
		put_value(reader, out, inner.items, address, depth + 1, NULL);
		return;
	}
	size_t shown = 0;
	for (; shown < inner.count && out->size < STRUCT_TEXT_MAX; shown++) {
		fs_buffer_printf(out, "%s%s = ", shown ? ", " : "{", inner.items[shown].name);
		put_value(reader, out, &inner.items[shown], address + inner.items[shown].offset, depth + 1,
			  NULL);
	}
	fs_buffer_puts(out, !shown ? "{...}" : shown < inner.count ? ", ...}" : "}");
}

/* Code that all reference types share has a stand-in for them, and the runtime loads a field's type only if
 * it must. */
static const char *declared_type(struct reader *reader, const struct field *field,
				 const struct fs_heap_value *value)
{
	const struct fs_primitive *number = number_of(field->element);
	const char *name = field->type ? fs_type_name(reader, field->type) : NULL;
	if (name && (!strstr(name, "System.__Canon") || field->element == FS_ELEMENT_STRUCT))
		return name;
	return number ? number->name : field->element == FS_ELEMENT_STRUCT ? "System.ValueType" : value->object_type ?: "System.Object";
}

static struct fs_error *add_value(struct reader *reader, uint64_t object, const struct field *field,
				  uint64_t offset, fs_heap_values *out)
{
	FS_TRY(fs_reader_check_time(reader));
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	struct fs_heap_value value = { .name = field->name, .offset = offset };
	put_value(reader, &text, field, object + offset, 0, &value);
	value.type = declared_type(reader, field, &value);
	FS_NEED(value.name && !text.failed &&
		(value.text = fs_arena_strdup(&reader->heap->arena, fs_buffer_text(&text))) &&
		fs_array_push(out, value));
	return NULL;
}

/* "[7]", or "[1,3]". An array of several dimensions has their lengths, and then their lowest indexes. */
static const char *index_text(struct reader *reader, const struct shape *shape, uint64_t array,
			      uint32_t index)
{
	const size_t half = sizeof(uint32_t), rank = (shape->base_size - PLAIN_ARRAY_SIZE) / WORD;
	const char *rest = "]";
	for (size_t i = rank; i-- && rest;) {
		uint32_t length =
			(uint32_t)fs_memory_word(&reader->memory, array + ARRAY_BOUNDS + i * half, half) ?: 1;
		uint32_t lowest = (uint32_t)fs_memory_word(&reader->memory,
							   array + ARRAY_BOUNDS + (rank + i) * half, half);
		rest = fs_arena_printf(&reader->heap->arena, "%s%d%s", i ? "," : "[",
				       (int32_t)(lowest + index % length), rest);
		index /= length;
	}
	return rank ? rest : fs_arena_printf(&reader->heap->arena, "[%u]", index);
}

static struct fs_error *show_string(struct reader *reader, uint64_t object, fs_heap_values *out)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	FS_TRY(add_value(reader, object, &(struct field){ .element = FS_ELEMENT_INT, .name = "Length" }, WORD,
			 out));
	put_string(reader, &text, object, SIZE_MAX);
	struct fs_heap_value value = { "Text", "System.String",
				       fs_arena_strdup(&reader->heap->arena, fs_buffer_text(&text)),
				       .offset = WORD + sizeof(uint32_t) };
	FS_NEED(value.text && fs_array_push(out, value));
	return NULL;
}

struct fs_error *fs_values_show(void *state, uint32_t position, size_t limit, fs_heap_values *out,
				uint64_t *ret_total)
{
	struct reader *reader = state;
	uint64_t object = reader->heap->objects.items[position].address;
	const struct shape *shape = shape_of(reader, word_at(reader, object));
	if (!shape)
		return NULL;
	if (shape->table == reader->globals.string_type) {
		*ret_total = 2;
		return show_string(reader, object, out);
	}
	if (!shape->element_size) {
		struct fields fields = fs_fields_of(reader, shape->table);
		*ret_total = fields.count;
		for (size_t i = 0; i < FS_MIN(fields.count, limit); i++)
			FS_TRY(add_value(reader, object, &fields.items[i], WORD + fields.items[i].offset,
					 out));
		return NULL;
	}
	struct field element = fs_element_of(reader, shape->table);
	*ret_total = (uint32_t)word_at(reader, object + WORD);
	for (uint32_t i = 0; i < FS_MIN(*ret_total, limit) && shape->base_size <= ARRAY_SIZE_MAX; i++) {
		element.name = index_text(reader, shape, object, i);
		FS_TRY(add_value(reader, object, &element,
				 shape->base_size - WORD + (uint64_t)i * shape->element_size, out));
	}
	return NULL;
}
