/*
 * Rules for the code between a file's FDEs, derived from its instructions. musl is built without unwind
 * information, so no stack of its programs would otherwise be whole. Zeroed, it is ready for use.
 */
#pragma once

#include "agent/unwind/cfi.h"
#include "agent/unwind/fde_index.h"
#include "agent/unwind/layouts.h"

struct fs_derived {
	bool is_read;
	fs_layout_rows rows; /* by offset into .text */
};

/* As fs_cfi_find, for an address that no FDE covers. Leaves *ret alone if it finds nothing. */
FS_MUST_CHECK struct fs_error *fs_derived_find(struct fs_derived *derived, const struct fs_elf *elf,
					       const struct fs_fde_index *index, uint64_t address,
					       struct fs_arena *arena, struct fs_cfi_answer *ret);
void fs_derived_fini(struct fs_derived *derived);
