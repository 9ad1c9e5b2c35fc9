/* A growable array of any type. A zeroed one is empty. Growing moves the items. */
#pragma once

#include "common/base/cleanup.h"

#define FS_ARRAY(type)                                                                                       \
	struct {                                                                                             \
		__typeof__(type) *items;                                                                     \
		size_t count, capacity;                                                                      \
	}

#define FS_ARRAY_ITEM_SIZE(array) sizeof(__typeof__(*(array)->items))

/* Makes room for `wanted` items in all. False when memory runs out, with the array unchanged. */
#define fs_array_reserve(array, wanted)                                                                      \
	((wanted) <= (array)->capacity ||                                                                    \
	 fs_array_grow(&(array)->items, &(array)->capacity, wanted, FS_ARRAY_ITEM_SIZE(array)))

/* Appends one item. False when memory runs out. */
#define fs_array_push(array, ...)                                                                            \
	(fs_array_reserve(array, (array)->count + 1) &&                                                      \
	 ((array)->items[(array)->count++] = (__VA_ARGS__), true))

#define fs_array_sort(array, compare)                                                                        \
	((array)->count ? qsort((array)->items, (array)->count, FS_ARRAY_ITEM_SIZE(array), compare) : (void)0)

#define FS_ARRAY_EACH(item, array)                                                                           \
	for (__typeof__(*(array)->items) *(item) = (array)->items;                                           \
	     (item) && (item) < (array)->items + (array)->count; (item)++)

/* Frees the items of any FS_ARRAY and leaves it empty. */
void fs_array_fini(void *array);
#define fs_cleanup_array fs_array_fini

bool fs_array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

/*
 * In `count` items of `item_size` bytes that start with a uint64_t and are sorted by it: how many start
 * with a value of at most `key`.
 */
static inline size_t fs_count_up_to(const void *items, size_t count, size_t item_size, uint64_t key)
{
	size_t low = 0;
	while (low < count) {
		size_t middle = low + (count - low) / 2;
		uint64_t value;
		memcpy(&value, (const char *)items + middle * item_size, sizeof value);
		if (value <= key)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

#define fs_array_count_up_to(array, key)                                                                     \
	fs_count_up_to((array)->items, (array)->count, FS_ARRAY_ITEM_SIZE(array), key)

/* The qsort order that fs_count_up_to expects. */
int fs_compare_leading_u64(const void *a, const void *b);
