/* The tail calls that DWARF lists for a function. */
#pragma once

#include <elfutils/libdw.h>

#include "common/elf/source.h"

/* Takes a bounded number of steps. */
void fs_dwarf_exits(Dwarf_Die *function, struct fs_source_function *ret);
