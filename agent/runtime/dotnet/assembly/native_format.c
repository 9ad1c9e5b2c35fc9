#include "agent/runtime/dotnet/assembly/native_format.h"

enum {
	BLOCK_ITEMS = 16, /* each block of an array is a binary tree */
	HAS_LEFT = 1,
	HAS_RIGHT = 2,
};

/* Each low bit that is set in the first byte adds a byte. */
static uint32_t read_number(struct fs_cursor *cursor, unsigned *ret_bits)
{
	uint32_t first = fs_cursor_byte(cursor);
	unsigned more = __builtin_ctz(~first);
	*ret_bits = more < 4 ? 7 * (more + 1) : 32;
	if (more < 4)
		return (first | fs_cursor_fixed(cursor, more) << 8) >> (more + 1);
	cursor->failed |= more > 4;
	return fs_cursor_fixed(cursor, 4);
}

uint32_t fs_native_number(struct fs_cursor *cursor)
{
	unsigned bits;
	return read_number(cursor, &bits);
}

static int64_t read_signed(struct fs_cursor *cursor)
{
	unsigned bits;
	int64_t value = read_number(cursor, &bits);
	return value - (value >> (bits - 1) << bits);
}

/* An item of a list of offsets, which count from the start of that list. */
static uint64_t read_offset(struct fs_cursor *cursor, uint64_t list, unsigned width_code, uint64_t index)
{
	unsigned width = 1U << FS_MIN(width_code, 2U);
	cursor->at = list + index * width;
	return list + fs_cursor_fixed(cursor, width);
}

uint32_t fs_native_array_count(struct fs_cursor *cursor)
{
	cursor->at = 0;
	return fs_native_number(cursor) >> 2;
}

bool fs_native_array_seek(struct fs_cursor *cursor, uint32_t index)
{
	cursor->at = 0;
	uint32_t header = fs_native_number(cursor);
	if (index >= header >> 2)
		return false;
	cursor->at = read_offset(cursor, cursor->at, header & 3, index / BLOCK_ITEMS);
	for (unsigned bit = BLOCK_ITEMS / 2; bit; bit /= 2) {
		uint64_t node_at = cursor->at;
		uint32_t node = fs_native_number(cursor);
		if (!(node & (HAS_LEFT | HAS_RIGHT))) /* the only item below here, or a mark for none */
			return node >> 2 == index % BLOCK_ITEMS && !cursor->failed;
		if (!(node & (index & bit ? HAS_RIGHT : HAS_LEFT)))
			return false;
		if (index & bit)
			cursor->at = node_at + (node >> 2);
	}
	return !cursor->failed;
}

struct fs_native_entries fs_native_table_entries(struct fs_cursor *cursor)
{
	cursor->at = 0;
	unsigned header = fs_cursor_byte(cursor);
	uint64_t buckets = UINT64_C(1) << FS_MIN(header >> 2, 32U);
	uint64_t first = read_offset(cursor, 1, header & 3, 0);
	return (struct fs_native_entries){ first, read_offset(cursor, 1, header & 3, buckets) };
}

bool fs_native_table_next(struct fs_cursor *cursor, struct fs_native_entries *entries)
{
	if (entries->at >= entries->end)
		return false;
	uint64_t link = entries->at + 1; /* behind a byte of the hash */
	cursor->at = link;
	int64_t distance = read_signed(cursor);
	entries->at = cursor->at;
	cursor->at = link + distance;
	return !cursor->failed;
}
