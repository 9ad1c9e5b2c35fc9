/* Many allocations that end together. A zeroed arena is ready for use. Not thread-safe. */
#pragma once

#include "common/base/cleanup.h"

struct fs_arena {
	struct fs_arena_block *blocks;
	size_t used;  /* bytes handed out so far */
	size_t limit; /* allocations fail once `used` would pass this; 0 for no limit */
};

/* Each returns NULL when memory or the limit runs out. Memory is zeroed and aligned for any type. */
void *fs_arena_alloc(struct fs_arena *arena, size_t count, size_t size);
/* The copy is followed by a NUL byte. */
void *fs_arena_copy(struct fs_arena *arena, const void *data, size_t size);
char *fs_arena_strdup(struct fs_arena *arena, const char *text);
FS_PRINTF(2, 3) char *fs_arena_printf(struct fs_arena *arena, const char *format, ...);
/* Frees everything. The arena keeps its limit and can be used again. */
void fs_arena_fini(struct fs_arena *arena);
#define fs_cleanup_arena fs_arena_fini

/* Points `pointer` at `count` zeroed elements of its type, and evaluates to it. */
#define FS_ARENA_NEW(arena, pointer, count)                                                                  \
	((pointer) = fs_arena_alloc(arena, count, sizeof(__typeof__(*(pointer)))))
