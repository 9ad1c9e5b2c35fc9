/* 128-bit content hashes (XXH3, canonical byte order). They identify; they do not authenticate. */
#pragma once

#include "common/base/buffer.h"

struct fs_hash {
	uint8_t bytes[16];
};

struct fs_hash fs_hash_bytes(const void *data, size_t size);

static inline bool fs_hash_equal(const struct fs_hash *a, const struct fs_hash *b)
{
	return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

/* 64 of the bits, for comparisons within one process. */
static inline uint64_t fs_hash_short(const struct fs_hash *hash)
{
	uint64_t value;
	memcpy(&value, hash->bytes, sizeof value);
	return value;
}

/* Adds a field to `preimage` behind its length, so that no two lists of fields give the same bytes. */
void fs_hash_put_field(struct fs_buffer *preimage, const void *data, size_t size);
void fs_hash_put_text(struct fs_buffer *preimage, const char *text);
