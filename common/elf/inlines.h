/*
 * A table of where a file's functions were inlined. It is drawn from the DWARF once, into a file of its own,
 * and a look-up then takes a few small reads and no memory. It has no lines.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/elf/file.h"

/*
 * Writes the table to the empty file `fd`. `shared` is as for fs_source_open, and so are the dangers.
 * FS_MALFORMED: the DWARF cannot be read. FS_LIMIT: it describes too many calls.
 */
FS_MUST_CHECK struct fs_error *fs_inlines_write(const struct fs_elf *elf, const struct fs_elf *shared,
						int fd);
/*
 * Replaces `out` with the names of the functions that were inlined at `address`, innermost first and each
 * ended by a NUL, and returns their number. Trusts nothing in the table.
 */
size_t fs_inlines_find(int fd, uint64_t address, struct fs_buffer *out);
