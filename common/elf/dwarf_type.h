/* A type in DWARF to its name, and to what is needed to show a value of it. */
#pragma once

#include <elfutils/libdw.h>

#include "common/base/arena.h"
#include "common/base/error.h"
#include "common/elf/variables.h"

/* The type of `variable`. It lives in `arena` and borrows from the DWARF. Takes a bounded number of steps. */
FS_MUST_CHECK struct fs_error *fs_dwarf_type(struct fs_arena *arena, Dwarf_Die *variable,
					     const struct fs_value_type **ret);
