/*
 * A table of where a file's functions were inlined. It is drawn from the DWARF once, into a file of its own,
 * and a look-up then takes a few small reads and no memory. See range_table.h.
 */
#pragma once

#include <elfutils/libdw.h>

#include "common/base/arena.h"
#include "common/base/buffer.h"
#include "common/elf/source.h"

/* Appends the table to `fd`. It has the line of each call. */
FS_MUST_CHECK struct fs_error *fs_inlines_write_with_lines(Dwarf *dwarf, int fd);
/*
 * Gives the chain of fs_source_find from such a table at `offset` in `fd`, but for its innermost line. The
 * strings live in `arena`.
 */
FS_MUST_CHECK struct fs_error *fs_inlines_find_places(
	int fd, uint64_t offset, uint64_t address, struct fs_arena *arena,
	struct fs_source_place places[static FS_INLINING_MAX + 1], size_t *ret_count);
