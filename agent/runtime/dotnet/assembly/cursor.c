#include "agent/runtime/dotnet/assembly/cursor.h"

static bool holds(struct fs_slice slice, uint64_t offset, uint64_t size)
{
	return slice.memory && offset <= slice.size && size <= slice.size - offset;
}

struct fs_slice fs_slice_part(struct fs_slice slice, uint64_t offset, uint64_t size)
{
	if (!holds(slice, offset, size))
		return (struct fs_slice){ 0 };
	return (struct fs_slice){ slice.memory, slice.start + offset, (uint32_t)size };
}

bool fs_slice_read(struct fs_slice slice, uint64_t offset, void *out, size_t size)
{
	return holds(slice, offset, size) && fs_memory_read(slice.memory, slice.start + offset, out, size);
}

uint8_t *fs_slice_dup(struct fs_slice slice, size_t max)
{
	FS_AUTO(free) uint8_t *copy = slice.size && slice.size <= max ? malloc(slice.size) : NULL;
	return copy && fs_slice_read(slice, 0, copy, slice.size) ? fs_take(copy) : NULL;
}

/* Stops at the end of a page: where a slice's size is only a limit, the next page may be missing. */
static bool move_window(struct fs_cursor *cursor)
{
	const size_t page = 4 * FS_KIB;
	size_t size = FS_MIN(sizeof cursor->window, cursor->slice.size - cursor->at);
	size = FS_MIN(size, page - (cursor->slice.start + cursor->at) % page);
	bool moved = fs_slice_read(cursor->slice, cursor->at, cursor->window, size);
	cursor->window_at = (uint32_t)cursor->at;
	cursor->window_size = moved ? (uint32_t)size : 0;
	return moved;
}

uint8_t fs_cursor_fetch(struct fs_cursor *cursor)
{
	if (fs_cursor_has_more(cursor) &&
	    (cursor->at - cursor->window_at < cursor->window_size || move_window(cursor)))
		return cursor->window[cursor->at++ - cursor->window_at];
	cursor->failed = true;
	return 0;
}

uint32_t fs_cursor_fixed(struct fs_cursor *cursor, unsigned size)
{
	uint32_t value = 0;
	for (unsigned i = 0; i < size; i++)
		value |= (uint32_t)fs_cursor_byte(cursor) << 8 * i;
	return value;
}

uint32_t fs_cursor_packed(struct fs_cursor *cursor)
{
	uint32_t value = fs_cursor_byte(cursor);
	if (value < 0x80)
		return value;
	if (value >= 0xe0)
		cursor->failed = true;
	unsigned more = value < 0xc0 ? 1 : 3;
	for (value &= 0x3f; more; more--)
		value = value << 8 | fs_cursor_byte(cursor);
	return cursor->failed ? 0 : value;
}

int32_t fs_cursor_packed_signed(struct fs_cursor *cursor)
{
	uint64_t start = cursor->at;
	uint32_t value = fs_cursor_packed(cursor);
	uint64_t width = cursor->at - start;
	int32_t sign = width == 1 ? 0x40 : width == 2 ? 0x2000 : 0x10000000;
	return (int32_t)(value >> 1) - (value & 1 ? sign : 0);
}
