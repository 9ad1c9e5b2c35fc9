/* What lies behind cfi.h: one reader for each kind of code. */
#pragma once

#include "agent/unwind/derived.h"

struct fs_cfi {
	const struct fs_elf *elf;
	struct fs_fde_index index;
	bool derives;
	struct fs_derived derived;
};

/* As fs_cfi_find. `entry` is the index's for the address, or NULL. Leaves *ret alone if it finds nothing. */
typedef struct fs_error *fs_cfi_reader(const struct fs_cfi *cfi, const struct fs_fde_entry *entry,
				       uint64_t address, struct fs_arena *arena, struct fs_cfi_answer *ret);

fs_cfi_reader fs_cfi_read_x86_64, fs_cfi_read_i386;
