/* A read-only view of a process's memory, whatever holds it. */
#pragma once

#include <string.h>

#include "common/base/macros.h"

/* A copy of `size` bytes from `address`. Borrows `data`. */
struct fs_region {
	uint64_t address;
	const uint8_t *data;
	size_t size;
};

struct fs_memory {
	struct fs_region stack; /* tried first, without a call */
	/* For all other memory; NULL if there is none, as with a sample. Reads all `size` bytes or fails. */
	bool (*read)(const void *context, uint64_t address, void *out, size_t size);
	const void *context;
};

static inline bool fs_region_read(const struct fs_region *region, uint64_t address, void *out, size_t size)
{
	uint64_t offset = address - region->address;
	if (offset >= region->size || size > region->size - offset)
		return false;
	memcpy(out, region->data + offset, size);
	return true;
}

static inline bool fs_memory_read(const struct fs_memory *memory, uint64_t address, void *out, size_t size)
{
	return fs_region_read(&memory->stack, address, out, size) ||
	       (memory->read && memory->read(memory->context, address, out, size));
}

/* An integer of `size` bytes, at most 8; 0 if it cannot be read. */
static inline uint64_t fs_memory_word(const struct fs_memory *memory, uint64_t address, size_t size)
{
	uint64_t value = 0;
	return fs_memory_read(memory, address, &value, size) ? value : 0;
}

/* Reads a C string, or as much of it as fits, and ends it. False if it is not all there. */
static inline bool fs_memory_text(const struct fs_memory *memory, uint64_t address, char *out, size_t size)
{
	const size_t page = 4 * FS_KIB;
	size_t done = 0;
	while (done + 1 < size) {
		size_t part = FS_MIN(size - 1 - done, page - (address + done) % page);
		if (!fs_memory_read(memory, address + done, out + done, part))
			break;
		if (memchr(out + done, '\0', part))
			return true;
		done += part;
	}
	out[done] = '\0';
	return false;
}
