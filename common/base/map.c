#include "common/base/map.h"

#include <stdalign.h>
#include <xxhash.h>

#include "common/base/meter.h"

/* By default uthash exits when memory runs out. */
#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)XXH3_64bits(key, size))
#include <uthash.h>
/* A table grows when a chain is this long. With the default of 10, a look-up is mostly cache misses. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 4U

struct fs_map_node {
	UT_hash_handle hh;
	alignas(max_align_t) char value[]; /* followed by the key */
};

static struct fs_map_node *node_of(const void *value)
{
	return (struct fs_map_node *)((const char *)value - offsetof(struct fs_map_node, value));
}

static void *value_of(struct fs_map_node *node)
{
	return node ? node->value : NULL;
}

void *fs_map_get(const struct fs_map *map, const void *key, size_t key_size)
{
	struct fs_map_node *node = NULL;
	HASH_FIND(hh, map->head, key, key_size, node);
	return value_of(node);
}

void *fs_map_put(struct fs_map *map, const void *key, size_t key_size, size_t value_size, bool *ret_added)
{
	void *found = fs_map_get(map, key, key_size);
	if (ret_added)
		*ret_added = !found;
	if (found)
		return found;
	struct fs_map_node *node = fs_meter_calloc(sizeof *node + value_size + key_size);
	if (!node)
		return NULL;
	memcpy(node->value + value_size, key, key_size);
	/* Where keys come and go, some chain is long sooner or later, and the table would double for ever. */
	if (map->head)
		map->head->hh.tbl->noexpand = HASH_COUNT(map->head) < map->head->hh.tbl->num_buckets / 2;
	HASH_ADD_KEYPTR(hh, map->head, node->value + value_size, key_size, node);
	if (!node->hh.tbl) {
		fs_meter_free(node);
		return NULL;
	}
	return node->value;
}

void fs_map_remove(struct fs_map *map, void *value)
{
	struct fs_map_node *node = node_of(value);
	HASH_DEL(map->head, node);
	fs_meter_free(node);
}

void fs_map_forget(struct fs_map *map, const void *key, size_t key_size)
{
	void *value = fs_map_get(map, key, key_size);
	if (value)
		fs_map_remove(map, value);
}

size_t fs_map_count(const struct fs_map *map)
{
	return HASH_COUNT(map->head);
}

void *fs_map_first(const struct fs_map *map)
{
	return value_of(map->head);
}

void *fs_map_next(const void *value)
{
	return value ? value_of(node_of(value)->hh.next) : NULL;
}

void fs_map_fini(struct fs_map *map)
{
	struct fs_map_node *node = map->head;
	HASH_CLEAR(hh, map->head);
	while (node) {
		struct fs_map_node *next = node->hh.next;
		fs_meter_free(node);
		node = next;
	}
}
