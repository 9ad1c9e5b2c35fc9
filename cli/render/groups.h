/* Sorting the items 0, 1, 2... of a list into groups with equal keys. Zeroed, it is ready for use. */
#pragma once

#include "common/base/array.h"
#include "common/base/buffer.h"
#include "common/base/map.h"
#include "proto/stack.pb-c.h"

struct fs_group {
	FS_ARRAY(size_t) items;
};

struct fs_groups {
	struct fs_map by_key; /* of struct fs_group, in order of their first items */
	struct fs_buffer key; /* the caller fills it for each item */
};

/* Empties `key`. */
FS_MUST_CHECK struct fs_error *fs_groups_add(struct fs_groups *groups, size_t item);
void fs_groups_fini(struct fs_groups *groups);
#define fs_cleanup_groups fs_groups_fini

/* Adds to a key what tells the stacks of one message apart. */
void fs_key_put_stack(struct fs_buffer *key, const Fs__Stack *stack);
