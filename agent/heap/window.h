/* Reads a process's memory in bulk, for a walk that goes upwards in small steps and now and then jumps. */
#pragma once

#include "agent/target/memory.h"

#define FS_WINDOW_MAX (256 * FS_KIB)

/* Zeroed, with `memory` set, it is empty. Set `size` to 0 when the memory has changed. */
struct fs_window {
	const struct fs_memory *memory;
	uint64_t start;
	size_t size;
	uint64_t words[FS_WINDOW_MAX / sizeof(uint64_t)];
};

size_t fs_window_move(struct fs_window *window, uint64_t address, size_t wanted, uint64_t end);

/*
 * Lends the words from `address`, which is aligned to one, until the next call. It reads nothing beyond
 * `end`. Returns how many bytes are there: at least `wanted`, which is at most a page; or else 0.
 */
static inline size_t fs_window_at(struct fs_window *window, uint64_t address, size_t wanted, uint64_t end,
				  const uint64_t **ret)
{
	uint64_t offset = address - window->start;
	bool is_there = offset < window->size && wanted <= window->size - offset;
	*ret = window->words + (is_there ? offset / sizeof(uint64_t) : 0);
	return is_there ? window->size - offset : fs_window_move(window, address, wanted, end);
}
