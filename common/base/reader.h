/*
 * A bounded cursor over untrusted bytes. A read past the end sets `failed` and yields zeros, as does
 * every later one, so a parser checks once per record.
 */
#pragma once

#include <string.h>

#include "common/base/macros.h"

struct fs_reader {
	const uint8_t *data;
	size_t size, pos; /* pos <= size, always */
	bool failed;
};

static inline size_t fs_reader_left(const struct fs_reader *reader)
{
	return reader->failed ? 0 : reader->size - reader->pos;
}

/* Lends the next `count` bytes; NULL on failure. */
static inline const uint8_t *fs_reader_bytes(struct fs_reader *reader, uint64_t count)
{
	if (reader->failed || count > reader->size - reader->pos) { /* subtract: pos + count can wrap */
		reader->failed = true;
		return NULL;
	}
	reader->pos += count;
	return reader->data + reader->pos - count;
}

static inline bool fs_reader_copy(struct fs_reader *reader, void *out, size_t size)
{
	const uint8_t *bytes = fs_reader_bytes(reader, size);
	if (bytes)
		memcpy(out, bytes, size);
	else
		memset(out, 0, size);
	return bytes;
}

/* Fixed-size integers are in this machine's byte order. */
static inline uint32_t fs_reader_u32(struct fs_reader *reader)
{
	uint32_t value;
	fs_reader_copy(reader, &value, sizeof value);
	return value;
}

static inline uint64_t fs_reader_u64(struct fs_reader *reader)
{
	uint64_t value;
	fs_reader_copy(reader, &value, sizeof value);
	return value;
}

/* Unsigned LEB128. */
static inline uint64_t fs_reader_varint(struct fs_reader *reader)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64 && fs_reader_left(reader); shift += 7) {
		uint8_t byte = reader->data[reader->pos++];
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	reader->failed = true;
	return 0;
}
