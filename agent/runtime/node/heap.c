#include "agent/runtime/node/heap.h"

#include "common/base/text.h"

/* What has been the same in every version. The file's `v8dbg_` symbols give most of these. */
enum {
	MAP_WORDS = 8,
	MAP_FIRST_PROPERTY = 9,
	MAP_TYPE = 12,
	MAP_BITS = 16,
	MAP_PROTOTYPE = 24,
	MAP_DESCRIPTORS = 40,
	OBJECT_PROPERTIES = 8,
	ARRAY_LENGTH = 8,
	ARRAY_ITEMS = 16,
	DESCRIPTOR_ITEMS = 24,
	SYMBOL_DESCRIPTION = 16,
	STACK_DATA_TEXT = 8,
	STRING_LENGTH = 12,
	STRING_FIRST = 16,
	STRING_SECOND = 24,
};

enum {
	STRING_TYPES = 128,
	IS_ONE_BYTE = 8,
	IS_UNCACHED = 16,
	SEQUENTIAL = 0,
	JOINED = 1,
	EXTERNAL = 2,
	SLICED = 3,
	THIN = 5,
};

enum {
	PIECES_MAX = 256,
	STRING_STEPS_MAX = 8192,
	PROPERTIES_MAX = 2048,
	KEY_MAX = 16,
};

static const struct fs_v8_layout layouts[] = {
	{ /* node 20 */
	  .major = 11,
	  .minor = 3,
	  .regexp_marker = 27 << 1,
	  .types = { .symbol = 128,
		     .number = 130,
		     .oddball = 131,
		     .stack_data = 155,
		     .script = 167,
		     .array = 175,
		     .map = 255,
		     .scope_info = 261,
		     .shared_info = 262,
		     .first_object = 1040,
		     .first_function = 2064 },
	  .offsets = { .function_shared = 24,
		       .shared_name = 16,
		       .shared_script = 32,
		       .script_source = 8,
		       .script_name = 16,
		       .script_line_offset = 24,
		       .script_line_ends = 56,
		       .script_functions = 88,
		       .message_script = 40,
		       .message_position = 72,
		       .dictionary_entries = 6 } },
};

const struct fs_v8_layout *fs_v8_layout_of(unsigned major, unsigned minor)
{
	for (size_t i = 0; i < FS_COUNT(layouts); i++)
		if (layouts[i].major == major && layouts[i].minor == minor)
			return &layouts[i];
	return NULL;
}

static uint64_t read_field(const struct fs_v8_heap *heap, uint64_t object, uint64_t offset, size_t size)
{
	return fs_v8_is_object(object) ? fs_memory_word(heap->memory, object - 1 + offset, size) : 0;
}

uint64_t fs_v8_field(const struct fs_v8_heap *heap, uint64_t object, uint64_t offset)
{
	return read_field(heap, object, offset, FS_V8_WORD);
}

/* In the middle of a collection, an object that has moved has no map. */
unsigned fs_v8_type(const struct fs_v8_heap *heap, uint64_t value)
{
	uint64_t map = fs_v8_field(heap, value, 0);
	return read_field(heap, fs_v8_field(heap, map, 0), MAP_TYPE, 2) == heap->layout->types.map
		       ? (unsigned)read_field(heap, map, MAP_TYPE, 2)
		       : FS_V8_NO_TYPE;
}

bool fs_v8_is_string(const struct fs_v8_heap *heap, uint64_t value)
{
	return fs_v8_type(heap, value) < STRING_TYPES;
}

uint32_t fs_v8_length(const struct fs_v8_heap *heap, uint64_t array)
{
	int64_t length = fs_v8_integer(fs_v8_field(heap, array, ARRAY_LENGTH));
	return (uint32_t)FS_MAX(length, 0);
}

uint64_t fs_v8_item(const struct fs_v8_heap *heap, uint64_t array, uint32_t index)
{
	uint64_t item = fs_v8_field(heap, array, ARRAY_ITEMS + (uint64_t)index * FS_V8_WORD);
	return item & 1 ? item & ~UINT64_C(2) : item;
}

static void put_character(struct fs_buffer *out, uint32_t code)
{
	uint8_t bytes[4];
	size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
	for (size_t i = size; --i; code >>= 6)
		bytes[i] = 0x80 | (code & 0x3f);
	bytes[0] = (uint8_t)(size == 1 ? code ?: ' ' : (0xf00U >> size | code) & 0xff);
	fs_buffer_append(out, bytes, size);
}

struct piece {
	uint64_t string;
	uint32_t first, count;
};

static bool put_characters(const struct fs_v8_heap *heap, uint64_t address, size_t width, struct piece piece,
			   struct fs_buffer *out)
{
	uint8_t bytes[4 * FS_KIB];
	uint32_t lead = 0;
	for (size_t done = 0, size = 0; done < piece.count * width; done += size) {
		size = FS_MIN(sizeof bytes, piece.count * width - done);
		if (!fs_memory_read(heap->memory, address + piece.first * width + done, bytes, size))
			return false;
		for (size_t i = 0; i < size; i += width) {
			uint32_t unit = bytes[i] | (width == 2 ? (uint32_t)bytes[i + 1] << 8 : 0);
			if (lead && unit >> 10 == 0xdc00 >> 10)
				put_character(out, 0x10000 + ((lead & 0x3ff) << 10) + (unit & 0x3ff));
			else if (unit >> 10 != 0xd800 >> 10)
				put_character(out, unit);
			lead = unit >> 10 == 0xd800 >> 10 ? unit : 0;
		}
	}
	return true;
}

static uint32_t string_length(const struct fs_v8_heap *heap, uint64_t string)
{
	return (uint32_t)read_field(heap, string, STRING_LENGTH, sizeof(uint32_t));
}

/* Puts a piece out, or the pieces that it consists of on the stack, which has room for two. */
static bool take_piece(const struct fs_v8_heap *heap, struct piece piece, struct piece **top,
		       struct fs_buffer *out)
{
	unsigned type = fs_v8_type(heap, piece.string);
	if (type >= STRING_TYPES || (uint64_t)piece.first + piece.count > string_length(heap, piece.string))
		return false;
	size_t width = type & IS_ONE_BYTE ? 1 : 2;
	if ((type & 7) == SEQUENTIAL)
		return put_characters(heap, piece.string - 1 + STRING_FIRST, width, piece, out);
	uint64_t first = fs_v8_field(heap, piece.string, STRING_FIRST);
	uint64_t second = (type & 7) == THIN ? 0 : fs_v8_field(heap, piece.string, STRING_SECOND);
	if ((type & 7) == EXTERNAL)
		return !(type & IS_UNCACHED) && put_characters(heap, second, width, piece, out);
	if ((type & 7) == SLICED || (type & 7) == THIN) {
		*(*top)++ =
			(struct piece){ first, piece.first + (uint32_t)fs_v8_integer(second), piece.count };
		return true;
	}
	uint32_t length = string_length(heap, first);
	uint32_t in_first = piece.first < length ? FS_MIN(piece.count, length - piece.first) : 0;
	if (in_first < piece.count)
		*(*top)++ = (struct piece){ second, piece.first + in_first - length, piece.count - in_first };
	if (in_first)
		*(*top)++ = (struct piece){ first, piece.first, in_first };
	return (type & 7) == JOINED;
}

bool fs_v8_put_string(const struct fs_v8_heap *heap, uint64_t string, size_t count, struct fs_buffer *out)
{
	struct piece pieces[PIECES_MAX + 1], *top = pieces;
	uint32_t length = string_length(heap, string);
	*top++ = (struct piece){ string, 0, (uint32_t)FS_MIN(count, length) };
	for (size_t steps = 0; top > pieces; steps++) {
		struct piece piece = *--top;
		if (steps == STRING_STEPS_MAX || top >= pieces + PIECES_MAX ||
		    !take_piece(heap, piece, &top, out))
			return false;
	}
	return !out->failed;
}

static uint64_t map_of_object(const struct fs_v8_heap *heap, uint64_t object)
{
	unsigned type = fs_v8_type(heap, object);
	return type >= heap->layout->types.first_object && type != FS_V8_NO_TYPE
		       ? fs_v8_field(heap, object, 0)
		       : 0;
}

uint64_t fs_v8_prototype(const struct fs_v8_heap *heap, uint64_t object)
{
	return fs_v8_field(heap, map_of_object(heap, object), MAP_PROTOTYPE);
}

/* The stack is under a private symbol without a description. No other such holds text. */
static uint64_t match(const struct fs_v8_heap *heap, uint64_t key, uint64_t value, const char *name)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (name)
		return fs_v8_put_string(heap, key, KEY_MAX, &text) && fs_equal(fs_buffer_text(&text), name)
			       ? value
			       : 0;
	if (fs_v8_type(heap, key) != heap->layout->types.symbol ||
	    fs_v8_is_string(heap, fs_v8_field(heap, key, SYMBOL_DESCRIPTION)))
		return 0;
	if (fs_v8_type(heap, value) == heap->layout->types.stack_data)
		value = fs_v8_field(heap, value, STACK_DATA_TEXT);
	return fs_v8_is_string(heap, value) ? value : 0;
}

/* A descriptor is a key, details, and a value that counts only for a property without a field. */
static uint64_t described_value(const struct fs_v8_heap *heap, uint64_t object, uint64_t map, uint64_t at)
{
	uint64_t descriptors = fs_v8_field(heap, map, MAP_DESCRIPTORS);
	uint32_t details = (uint32_t)fs_v8_integer(fs_v8_field(heap, descriptors, at + FS_V8_WORD));
	if (details >> 5 & 1)
		return fs_v8_field(heap, descriptors, at + 2 * (uint64_t)FS_V8_WORD);
	uint64_t index = details >> 19 & 1023, first = read_field(heap, map, MAP_FIRST_PROPERTY, 1);
	uint64_t inside = read_field(heap, map, MAP_WORDS, 1) - first;
	return index < inside ? fs_v8_field(heap, object, (first + index) * FS_V8_WORD)
			      : fs_v8_item(heap, fs_v8_field(heap, object, OBJECT_PROPERTIES),
					   (uint32_t)(index - inside));
}

uint64_t fs_v8_property(const struct fs_v8_heap *heap, uint64_t object, const char *name)
{
	uint64_t map = map_of_object(heap, object), found = 0;
	uint64_t bits = read_field(heap, map, MAP_BITS, sizeof(uint32_t));
	if (bits >> 21 & 1) {
		uint64_t table = fs_v8_field(heap, object, OBJECT_PROPERTIES);
		uint32_t length = fs_v8_length(heap, table), end = FS_MIN(length, 3 * PROPERTIES_MAX);
		for (uint32_t i = heap->layout->offsets.dictionary_entries; !found && i + 1 < end; i += 3)
			found = match(heap, fs_v8_item(heap, table, i), fs_v8_item(heap, table, i + 1), name);
		return found;
	}
	uint64_t descriptors = fs_v8_field(heap, map, MAP_DESCRIPTORS);
	for (uint64_t i = 0; !found && i < (bits >> 10 & 1023); i++) {
		uint64_t at = DESCRIPTOR_ITEMS + 3 * i * FS_V8_WORD;
		found = match(heap, fs_v8_field(heap, descriptors, at),
			      described_value(heap, object, map, at), name);
	}
	return found;
}
