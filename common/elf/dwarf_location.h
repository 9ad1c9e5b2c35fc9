/* An attribute in DWARF to the operations that hold at one address. */
#pragma once

#include <elfutils/libdw.h>

#include "common/base/arena.h"
#include "common/base/error.h"
#include "common/elf/variables.h"

/*
 * Both accept NULL, and give an empty location for it. What cannot be read becomes an invalid operation. The
 * result lives in `arena` and borrows from the DWARF.
 */
FS_MUST_CHECK struct fs_error *fs_dwarf_location(struct fs_arena *arena, Dwarf_Attribute *attribute,
						 uint64_t address, struct fs_location *ret);
FS_MUST_CHECK struct fs_error *fs_dwarf_constant(struct fs_arena *arena, Dwarf_Attribute *attribute,
						 struct fs_location *ret);
/* The register that an expression consists of; UINT64_MAX if it is anything else. */
uint64_t fs_dwarf_register(Dwarf_Attribute *attribute);
