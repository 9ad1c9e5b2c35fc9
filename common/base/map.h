/*
 * A hash table from bytes to values that it stores itself. A zeroed map is empty. A value keeps its
 * address until it is removed. Keys compare as bytes: zero their padding. Not thread-safe.
 */
#pragma once

#include "common/base/cleanup.h"

struct fs_map {
	struct fs_map_node *head;
};

/* NULL if absent. */
void *fs_map_get(const struct fs_map *map, const void *key, size_t key_size);
/* Finds the value, or adds a zeroed one. NULL when memory runs out. `ret_added` may be NULL. */
void *fs_map_put(struct fs_map *map, const void *key, size_t key_size, size_t value_size, bool *ret_added);
void fs_map_remove(struct fs_map *map, void *value);
/* Removes the value with that key, if there is one. */
void fs_map_forget(struct fs_map *map, const void *key, size_t key_size);
size_t fs_map_count(const struct fs_map *map);
/* In order of insertion; NULL at the end. fs_map_next(NULL) is NULL. */
void *fs_map_first(const struct fs_map *map);
void *fs_map_next(const void *value);
/* Frees the values, but nothing that they point to, and leaves the map empty. */
void fs_map_fini(struct fs_map *map);
#define fs_cleanup_map fs_map_fini

/* The body may remove `value`, and no other. */
#define FS_MAP_EACH(type, value, map)                                                                        \
	for (__typeof__(type) *(value) = fs_map_first(map), *value##_next = fs_map_next(value); (value);     \
	     (value) = value##_next, value##_next = fs_map_next(value))
