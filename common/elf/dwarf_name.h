/* A function in DWARF to the name that its symbol has, or would have if it were not inlined. */
#pragma once

#include <elfutils/libdw.h>

#include "common/base/buffer.h"

/*
 * Appends the name, or nothing if there is none. `unit` is the one whose code holds the function. gcc records
 * no symbol for a C++ function that is private to its file, so that name is spelled out from its scopes and
 * parameters, as the demangler would. Takes a bounded number of steps.
 */
void fs_dwarf_name(Dwarf_Die *unit, Dwarf_Die *function, struct fs_buffer *out);
