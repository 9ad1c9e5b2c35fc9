/* The libraries that an ELF file asks the loader for. */
#pragma once

#include <limits.h>

#include "common/elf/file.h"

/* Zeroed, it stands before the first. */
struct fs_needed {
	char name[NAME_MAX + 1];
	uint64_t next;
};

/* False after the last. */
bool fs_elf_next_needed(const struct fs_elf *elf, struct fs_needed *needed);
