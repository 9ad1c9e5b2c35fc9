#include "common/base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/base/meter.h"

/* So that AddressSanitizer sees an overrun inside a block. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

struct fs_arena_block {
	struct fs_arena_block *next;
	size_t size, used;
	alignas(max_align_t) char data[];
};

#define BLOCK_MIN (1 * FS_KIB)
#define BLOCK_MAX (64 * FS_KIB)

static struct fs_arena_block *add_block(struct fs_arena *arena, size_t needed)
{
	size_t usual = FS_MIN(FS_MAX(arena->used, BLOCK_MIN), BLOCK_MAX);
	size_t size = FS_MAX(needed, usual);
	struct fs_arena_block *block = fs_meter_calloc(sizeof *block + size);
	if (!block)
		return NULL;
	block->size = size;
	ASAN_POISON_MEMORY_REGION(block->data, size);
	/* A block made for one large item goes second, so the room left in the first is still used. */
	struct fs_arena_block **link =
		needed > usual && arena->blocks ? &arena->blocks->next : &arena->blocks;
	block->next = *link;
	*link = block;
	return block;
}

void *fs_arena_alloc(struct fs_arena *arena, size_t count, size_t size)
{
	size_t bytes = 0;
	if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
		return NULL;
	size_t padded = (FS_MAX(bytes, 1) + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
	if (arena->limit && arena->used + padded > arena->limit)
		return NULL;
	struct fs_arena_block *block = arena->blocks;
	if (!block || padded > block->size - block->used)
		block = add_block(arena, padded);
	if (!block)
		return NULL;
	void *memory = block->data + block->used;
	block->used += padded;
	arena->used += padded;
	ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
	return memory;
}

void *fs_arena_copy(struct fs_arena *arena, const void *data, size_t size)
{
	void *copy = fs_arena_alloc(arena, size + 1, 1);
	if (copy && size)
		memcpy(copy, data, size);
	return copy;
}

char *fs_arena_strdup(struct fs_arena *arena, const char *text)
{
	return fs_arena_copy(arena, text, strlen(text));
}

char *fs_arena_printf(struct fs_arena *arena, const char *format, ...)
{
	char *text = NULL;
	va_list args;
	va_start(args, format);
	int length = vasprintf(&text, format, args);
	va_end(args);
	if (length < 0)
		return NULL;
	char *copy = fs_arena_copy(arena, text, (size_t)length);
	free(text);
	return copy;
}

void fs_arena_fini(struct fs_arena *arena)
{
	while (arena->blocks) {
		struct fs_arena_block *block = arena->blocks;
		arena->blocks = block->next;
		fs_meter_free(block);
	}
	arena->used = 0;
}
