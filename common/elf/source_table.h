/* The tables of inlines.h and lines.h in one file, which answers as fs_source_find does without any DWARF. */
#pragma once

#include "common/base/arena.h"
#include "common/elf/source.h"

/*
 * Writes it to the empty file `fd`. `shared` is as for fs_source_open, and so are the dangers. FS_MALFORMED:
 * the DWARF cannot be read. FS_LIMIT: it describes too much.
 */
FS_MUST_CHECK struct fs_error *fs_source_table_write(const struct fs_elf *elf, const struct fs_elf *shared,
						     int fd);
/* The strings live in `arena`. Trusts nothing in the file: *ret_count is 0 if that is damaged. */
FS_MUST_CHECK struct fs_error *fs_source_table_find(int fd, uint64_t address, struct fs_arena *arena,
						    struct fs_source_place places[static FS_INLINING_MAX + 1],
						    size_t *ret_count);
