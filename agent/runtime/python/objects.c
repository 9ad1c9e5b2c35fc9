#include <inttypes.h>
#include <utf8proc.h>

#include "agent/runtime/python/internal.h"
#include "common/base/text.h"

/* Of a line table. Past it, a frame has no line. */
#define BYTES_MAX (64 * FS_KIB)

enum {
	TYPE_NAME = 24,
	TYPE_FLAGS = 168,
	TYPE_IS_TEXT = 1 << 28,
	TYPE_IS_EXCEPTION = 1 << 30,
	TEXT_STATE = 32,
	TEXT_IS_COMPACT = 1 << 5,
	TEXT_IS_ASCII = 1 << 6,
	CHARACTERS_MAX = 1024,
	BYTES_DATA = 32,
	INT_DIGITS = 24,
	DICT_KEYS = 32,
	ENTRIES_MAX = 4096,
};

/* Each allocator overwrites the count of references with a pointer or 0. An immortal's has 32 bits. */
static uint64_t type_of(const struct fs_memory *memory, uint64_t object)
{
	uint64_t head[2];
	return object && fs_memory_read(memory, object, head, sizeof head) && head[0] && head[0] <= UINT32_MAX
		       ? head[1]
		       : 0;
}

static bool has_flag(const struct fs_memory *memory, uint64_t object, uint64_t flag)
{
	return fs_python_word(memory, type_of(memory, object), TYPE_FLAGS) & flag;
}

bool fs_python_type_name(const struct fs_memory *memory, uint64_t object, char *out, size_t size)
{
	uint64_t name = fs_python_word(memory, type_of(memory, object), TYPE_NAME);
	return name && fs_memory_text(memory, name, out, size);
}

bool fs_python_is_a(const struct fs_memory *memory, uint64_t object, const char *type)
{
	char name[16];
	return fs_python_type_name(memory, object, name, sizeof name) && fs_equal(name, type);
}

bool fs_python_is_exception(const struct fs_memory *memory, uint64_t object)
{
	return has_flag(memory, object, TYPE_IS_EXCEPTION);
}

/* FS_MIN evaluates twice, and a process that runs may give a second read another size. */
static size_t size_up_to(const struct fs_memory *memory, uint64_t object, size_t max)
{
	uint64_t size = fs_python_word(memory, object, OBJECT_SIZE);
	return FS_MIN(size, max);
}

bool fs_python_put_text(const struct python_layout *layout, const struct fs_memory *memory, uint64_t object,
			struct fs_buffer *out)
{
	uint8_t data[CHARACTERS_MAX * sizeof(uint32_t)];
	uint64_t state = fs_python_word(memory, object, TEXT_STATE);
	size_t width = state >> 2 & 7, count = size_up_to(memory, object, CHARACTERS_MAX);
	uint64_t start =
		object + (uint64_t)(state & TEXT_IS_ASCII ? layout->text.ascii : layout->text.compact);
	if (!has_flag(memory, object, TYPE_IS_TEXT) || !(state & TEXT_IS_COMPACT) || !width ||
	    width > sizeof(uint32_t) || (count && !fs_memory_read(memory, start, data, count * width)))
		return false;
	for (size_t i = 0; i < count; i++) {
		utf8proc_int32_t character = 0;
		uint8_t bytes[4];
		memcpy(&character, data + i * width, width);
		character = character && utf8proc_codepoint_valid(character) ? character : 0xfffd;
		fs_buffer_append(out, bytes, (size_t)utf8proc_encode_char(character, bytes));
	}
	return true;
}

bool fs_python_put_value(const struct python_layout *layout, const struct fs_memory *memory, uint64_t object,
			 struct fs_buffer *out)
{
	if (!fs_python_is_a(memory, object, "int"))
		return fs_python_put_text(layout, memory, object, out);
	/* The number of digits, with the sign. From 3.12 the sign has its own bits. */
	int64_t size = (int64_t)fs_python_word(memory, object, OBJECT_SIZE);
	size = layout->minor >= 12 ? (size >> 3) * (1 - (size & 3)) : size;
	if (size >= -1 && size <= 1)
		fs_buffer_printf(
			out, "%" PRId64,
			size * (int64_t)fs_memory_word(memory, object + INT_DIGITS, sizeof(uint32_t)));
	return size >= -1 && size <= 1;
}

bool fs_python_put_bytes(const struct fs_memory *memory, uint64_t object, struct fs_buffer *out)
{
	size_t size = size_up_to(memory, object, BYTES_MAX);
	uint8_t *room = fs_python_is_a(memory, object, "bytes") ? fs_buffer_extend(out, size) : NULL;
	return room && (!size || fs_memory_read(memory, object + BYTES_DATA, room, size));
}

struct entries {
	uint64_t first_key, count, size;
};

static struct entries find_entries(unsigned minor, const struct fs_memory *memory, uint64_t keys)
{
	const uint64_t word = sizeof(uint64_t);
	uint64_t sizes = fs_python_word(memory, keys, 8);
	if (minor == 10) {
		uint64_t indices = sizes * (sizes <= UINT8_MAX ? 1 : sizes <= UINT16_MAX ? 2 : 4);
		return (struct entries){ keys + 40 + indices + word, fs_python_word(memory, keys, 32),
					 3 * word };
	}
	uint64_t hash_size = sizes >> 16 & 0xff ? 0 : word; /* a table of str alone keeps no hashes */
	return (struct entries){ keys + 32 + (UINT64_C(1) << (sizes >> 8 & 0x1f)) + hash_size,
				 fs_python_word(memory, keys, 24), hash_size + 2 * word };
}

uint64_t fs_python_dict_get(const struct python_layout *layout, const struct fs_memory *memory, uint64_t dict,
			    const char *key)
{
	if (!fs_python_is_a(memory, dict, "dict"))
		return 0;
	struct entries entries = find_entries(layout->minor, memory, fs_python_word(memory, dict, DICT_KEYS));
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	for (size_t i = entries.count <= ENTRIES_MAX ? entries.count : 0; i--;) { /* the newest first */
		uint64_t pair[2];
		fs_buffer_truncate(&text, 0);
		if (fs_memory_read(memory, entries.first_key + i * entries.size, pair, sizeof pair) &&
		    fs_python_word(memory, pair[0], OBJECT_SIZE) == strlen(key) &&
		    fs_python_put_text(layout, memory, pair[0], &text) &&
		    fs_equal(fs_buffer_text(&text), key))
			return pair[1];
	}
	return 0;
}
