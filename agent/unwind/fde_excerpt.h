/*
 * One FDE of a 32-bit file, and its CIE, as an .eh_frame section of their own. libdw allocates for whatever
 * register a table names and for each state that it remembers, so it sees only excerpts that were checked.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/elf/file.h"

/*
 * Appends the excerpt for the FDE at `address`, and sets *ret_address to where the section must lie for the
 * FDE to keep its place. False if it is unreadable, unusual or immodest, or if `out` has failed.
 */
bool fs_fde_excerpt(const struct fs_elf *elf, uint64_t address, struct fs_buffer *out, uint64_t *ret_address);
