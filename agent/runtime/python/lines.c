#include "agent/runtime/python/internal.h"
#include "common/base/reader.h"

enum {
	INSTRUCTION_BYTES = 2,
	/* The kinds of entry from 3.11. Those below the first stay on the line. */
	ONE_LINE = 10,
	NO_COLUMNS = 13,
	NO_PLACE = 15,
	STARTS_ENTRY = 0x80,
};

static uint8_t next_byte(struct fs_reader *reader)
{
	uint8_t byte;
	fs_reader_copy(reader, &byte, 1);
	return byte;
}

/* Pairs of bytes: the length of a range, and how far the line moves for it. */
static int64_t find_in_pairs(struct fs_reader *reader, int64_t line, int64_t offset)
{
	for (int64_t end = 0; fs_reader_left(reader) >= 2;) {
		end += next_byte(reader);
		int move = next_byte(reader);
		bool has_line = move != 0x80;
		line += !has_line ? 0 : move > 0x80 ? move - 0x100 : move;
		if (offset < end)
			return has_line ? line : 0;
	}
	return 0;
}

/* Six bits a byte, the lowest first; the sign is the lowest bit of all. */
static int64_t next_signed(struct fs_reader *reader)
{
	uint64_t value = 0;
	uint8_t byte = 0x40;
	for (unsigned shift = 0; byte & 0x40 && shift < 36; shift += 6) {
		byte = next_byte(reader);
		value |= (uint64_t)(byte & 0x3f) << shift;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

static int64_t find_in_entries(struct fs_reader *reader, int64_t line, int64_t offset)
{
	for (int64_t end = 0; fs_reader_left(reader);) {
		uint8_t head = next_byte(reader);
		if (!(head & STARTS_ENTRY)) /* a column */
			continue;
		int kind = head >> 3 & 0xf;
		end += (int64_t)((head & 7) + 1) * INSTRUCTION_BYTES;
		if (kind >= ONE_LINE && kind != NO_PLACE)
			line += kind < NO_COLUMNS ? kind - ONE_LINE : next_signed(reader);
		if (offset < end)
			return kind == NO_PLACE ? 0 : line;
	}
	return 0;
}

uint32_t fs_python_line(unsigned minor, const struct fs_buffer *table, int32_t first_line, int64_t offset)
{
	struct fs_reader reader = { .data = table->data, .size = table->size };
	int64_t line = offset < 0
			       ? first_line
			       : (minor == 10 ? find_in_pairs : find_in_entries)(&reader, first_line, offset);
	return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
