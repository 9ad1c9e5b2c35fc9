/* A table of the source line at each address. Like that of inlines.h, it is drawn from the DWARF once. */
#pragma once

#include <elfutils/libdw.h>

#include "common/base/arena.h"
#include "common/elf/source.h"

/* Appends the table to `fd`. FS_LIMIT: there are too many lines. */
FS_MUST_CHECK struct fs_error *fs_lines_write(Dwarf *dwarf, int fd);
/* Sets the file and line, if the table at `offset` in `fd` has them. Trusts nothing in it. */
FS_MUST_CHECK struct fs_error *fs_lines_find(int fd, uint64_t offset, uint64_t address,
					     struct fs_arena *arena, struct fs_source_place *out);
