/*
 * A bounded cursor over bytes that are fetched as it moves. As with `struct fs_reader`, a failed read sets
 * `failed` and yields zeros, as does every later one. Private to this folder.
 */
#pragma once

#include "agent/target/memory.h"
#include "common/base/cleanup.h"

/* Borrows `memory`. A zeroed slice is empty. */
struct fs_slice {
	const struct fs_memory *memory;
	uint64_t start;
	uint32_t size;
};

/* Empty unless all of it lies within `slice`. */
struct fs_slice fs_slice_part(struct fs_slice slice, uint64_t offset, uint64_t size);
bool fs_slice_read(struct fs_slice slice, uint64_t offset, void *out, size_t size);
/* A copy for the caller to free. NULL if it is empty, longer than `max` or cannot be had. */
uint8_t *fs_slice_dup(struct fs_slice slice, size_t max);

struct fs_cursor {
	struct fs_slice slice;
	const uint8_t *copy; /* of the whole slice, which saves all fetching; may be NULL */
	uint64_t at;	     /* may be set freely, even past the end */
	bool failed;
	uint32_t window_at, window_size;
	uint8_t window[256];
};

uint8_t fs_cursor_fetch(struct fs_cursor *cursor);

static inline uint8_t fs_cursor_byte(struct fs_cursor *cursor)
{
	if (cursor->copy && cursor->at < cursor->slice.size && !cursor->failed)
		return cursor->copy[cursor->at++];
	return fs_cursor_fetch(cursor);
}

static inline bool fs_cursor_has_more(const struct fs_cursor *cursor)
{
	return !cursor->failed && cursor->at < cursor->slice.size;
}

/* A little-endian integer of at most 4 bytes. */
uint32_t fs_cursor_fixed(struct fs_cursor *cursor, unsigned size);
/* The compressed integers of ECMA-335, II.23.2. */
uint32_t fs_cursor_packed(struct fs_cursor *cursor);
int32_t fs_cursor_packed_signed(struct fs_cursor *cursor);
