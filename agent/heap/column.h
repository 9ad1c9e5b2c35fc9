/*
 * An array with an item for each object or reference of a heap, so perhaps of gigabytes. It grows without
 * copying, and within an allowance, as the host's memory belongs to the processes that we inspect.
 */
#pragma once

#include "common/base/error.h"

struct fs_allowance {
	size_t limit, used; /* bytes */
};

struct fs_column_room {
	struct fs_allowance *allowance;
	size_t size;
};

/* Zeroed, it is empty. New items are zero until the first is written. */
#define FS_COLUMN(type)                                                                                      \
	struct {                                                                                             \
		struct fs_column_room room;                                                                  \
		__typeof__(type) *items;                                                                     \
		size_t count;                                                                                \
	}

/* Makes room for `wanted` items in all. False if the allowance or the memory runs out. */
#define fs_column_reserve(column, from, wanted)                                                              \
	(((wanted) * sizeof *(column)->items <= (column)->room.size && (column)->items) ||                   \
	 (fs_column_resize(column, from, (wanted) * sizeof *(column)->items, true) && (column)->items))

#define fs_column_push(column, from, ...)                                                                    \
	(fs_column_reserve(column, from, (column)->count + 1) &&                                             \
	 ((column)->items[(column)->count++] = (__VA_ARGS__), true))

/* Gives an empty column exactly that many zeros. */
#define fs_column_make(column, from, wanted)                                                                 \
	fs_column_resize(column, from, ((column)->count = (wanted)) * sizeof *(column)->items, false)

bool fs_column_resize(void *column, struct fs_allowance *allowance, size_t size, bool will_grow);
/* Has at least `size` bytes of room in memory, so that filling them meets no page fault. */
bool fs_column_touch(void *column, struct fs_allowance *allowance, size_t size);
void fs_column_fini(void *column);
#define fs_cleanup_column fs_column_fini

typedef FS_COLUMN(uint32_t) fs_indexes;
typedef FS_COLUMN(uint64_t) fs_words;

/* FS_LIMIT, with the remedy. */
FS_ERROR_MAKER struct fs_error *fs_allowance_spent(const struct fs_allowance *allowance);

/* Returns that from the calling function unless the column has its room. */
#define FS_AFFORD(allowance, has_room)                                                                       \
	do {                                                                                                 \
		if (!(has_room))                                                                             \
			return fs_allowance_spent(allowance);                                                \
	} while (0)
