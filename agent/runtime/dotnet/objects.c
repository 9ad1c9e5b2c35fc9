#include "agent/runtime/dotnet/objects.h"

#include <utf8proc.h>

#define HAS_ELEMENTS 0x80000000U
#define REPLACEMENT 0xfffd

enum {
	WORD = sizeof(uint64_t),
	TYPE_BASE_SIZE = 4,
	TYPE_PARENT = 16,
	STRING_BASE_SIZE = 22,
	STRING_TEXT = 12,
	ANCESTORS_MAX = 64,
	EXCEPTION_MESSAGE = 16,
	EXCEPTION_SIZE_MIN = 112,
	EXCEPTION_SIZE_MAX = 144,
	GLOBALS_MAX = 128,
	THREADS_MAX = 1 << 15,
	TID_MAX = 1 << 22,
};

uint64_t fs_object_type(const struct fs_memory *memory, uint64_t object)
{
	return object && object % WORD == 0 ? fs_memory_word(memory, object, WORD) & ~(uint64_t)(WORD - 1)
					    : 0;
}

unsigned fs_object_element_size(const struct fs_memory *memory, uint64_t object)
{
	uint64_t type = fs_object_type(memory, object),
		 flags = type ? fs_memory_word(memory, type, sizeof(uint32_t)) : 0;
	return flags & HAS_ELEMENTS ? (uint16_t)flags : 0;
}

static uint32_t base_size(const struct fs_memory *memory, uint64_t type)
{
	return (uint32_t)fs_memory_word(memory, type + TYPE_BASE_SIZE, sizeof(uint32_t));
}

bool fs_object_is_string(const struct fs_memory *memory, uint64_t object)
{
	return fs_object_element_size(memory, object) == sizeof(uint16_t) &&
	       base_size(memory, fs_object_type(memory, object)) == STRING_BASE_SIZE;
}

static bool is_surrogate(int32_t unit, bool is_first)
{
	return unit >> 10 == (is_first ? 0x36 : 0x37);
}

void fs_put_utf16(struct fs_buffer *out, const uint16_t *units, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		int32_t point = units[i];
		if (is_surrogate(point, true) && i + 1 < count && is_surrogate(units[i + 1], false))
			point = 0x10000 + ((point & 0x3ff) << 10 | (units[++i] & 0x3ff));
		uint8_t bytes[4];
		bool is_valid = point && utf8proc_codepoint_valid(point);
		fs_buffer_append(out, bytes,
				 (size_t)utf8proc_encode_char(is_valid ? point : REPLACEMENT, bytes));
	}
}

bool fs_object_put_string(const struct fs_memory *memory, uint64_t object, struct fs_buffer *out)
{
	uint16_t units[FS_STRING_CHARACTERS_MAX];
	size_t length = fs_memory_word(memory, object + WORD, sizeof(uint32_t)),
	       count = FS_MIN(length, FS_STRING_CHARACTERS_MAX);
	if (!fs_object_is_string(memory, object) ||
	    !fs_memory_read(memory, object + STRING_TEXT, units, count * sizeof *units))
		return false;
	fs_put_utf16(out, units, count);
	return true;
}

uint32_t fs_exception_own_size(const struct fs_memory *memory, uint64_t object)
{
	/* Up to System.Object, whose child it is. */
	uint64_t chain[3] = { 0, 0, fs_object_type(memory, object) };
	for (size_t i = 0; chain[2] && i < ANCESTORS_MAX; i++) {
		memmove(chain, chain + 1, 2 * sizeof *chain);
		chain[2] = fs_memory_word(memory, chain[1] + TYPE_PARENT, WORD);
	}
	uint32_t size = chain[0] && !chain[2] ? base_size(memory, chain[0]) : 0;
	if (size < EXCEPTION_SIZE_MIN || size > EXCEPTION_SIZE_MAX)
		return 0;
	uint64_t message = fs_memory_word(memory, object + EXCEPTION_MESSAGE, WORD);
	return !message || fs_object_is_string(memory, message) ? size - WORD : 0;
}

uint64_t fs_threads_exception(const struct fs_memory *memory, const struct fs_dotnet_layout *layout,
			      uint64_t entry, pid_t inner_tid)
{
	uint64_t store = fs_memory_word(memory, fs_memory_word(memory, entry, WORD), WORD);
	uint64_t link = store ? fs_memory_word(memory, store + layout->first_thread, WORD) : 0, tid = 0;
	for (size_t i = 0; link && i < THREADS_MAX; i++, link = fs_memory_word(memory, link, WORD)) {
		if (!fs_memory_read(memory, link + layout->thread_id, &tid, sizeof tid) || tid > TID_MAX)
			return 0;
		uint64_t handle = tid == (uint64_t)inner_tid
					  ? fs_memory_word(memory, link + layout->last_thrown, WORD)
					  : 0;
		uint64_t object = handle ? fs_memory_word(memory, handle, WORD) : 0;
		if (fs_exception_own_size(memory, object))
			return object;
	}
	return 0;
}

/* The order of the table depends on how the runtime was built. */
uint64_t fs_threads_find_entry(const struct fs_memory *memory, const struct fs_dotnet_layout *layout,
			       uint64_t globals, pid_t inner_tid)
{
	for (uint64_t entry = globals; inner_tid && entry < globals + (uint64_t)GLOBALS_MAX * WORD;
	     entry += WORD)
		if (fs_threads_exception(memory, layout, entry, inner_tid))
			return entry;
	return 0;
}
