/*
 * A function that ends by jumping to another leaves nothing on the stack. Its frame is put back where that is
 * certain: the caller's instruction names it, it is not the callee, and of the tail calls that its DWARF
 * lists, only one can have led to the callee.
 */
#pragma once

#include "agent/unwind/walker.h"

/* Inserts steps into the walk, which must be the latest. Reads DWARF, as fs_module_source does. */
FS_MUST_CHECK struct fs_error *fs_walk_add_tail_calls(struct fs_walk *walk, const struct fs_target *target);
