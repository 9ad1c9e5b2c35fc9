/*
 * From a content hash to a number, in one array: a quarter of an fs_map's memory, and one cache miss. A
 * zeroed index is empty. Not thread-safe.
 */
#pragma once

#include "common/base/hash.h"

struct fs_hash_index {
	struct fs_hash_slot *slots;
	size_t count;
	unsigned bits;
	uint64_t factor;
};

/* 0 if absent. */
uint32_t fs_hash_index_get(const struct fs_hash_index *index, const struct fs_hash *hash);
/* Adds or replaces. `number` is not 0. False when memory runs out, with the index unchanged. */
bool fs_hash_index_put(struct fs_hash_index *index, const struct fs_hash *hash, uint32_t number);
void fs_hash_index_fini(struct fs_hash_index *index);
