/* The variables that are visible at an address of a function. */
#pragma once

#include "common/elf/dwarf_location.h"

/* The scope lives in `arena` and borrows from the DWARF. Takes a bounded number of steps. */
FS_MUST_CHECK struct fs_error *fs_dwarf_scope(struct fs_arena *arena, Dwarf_Die *function, uint64_t address,
					      struct fs_scope *ret);
