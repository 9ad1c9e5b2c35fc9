/* The table that the JIT compiler leaves with each method: from machine code to places in its IL. */
#pragma once

#include "agent/target/memory.h"

/*
 * `debug_info` is the first word of the method's code header, and `version` the runtime's major one. `offset`
 * counts from the start of the body and lies inside the instruction. A prolog belongs to the first statement,
 * an epilog to the one before it, and inlined code to its call. False for code that comes from no one
 * statement, such as the shared throw of all range checks, and for versions other than 8 to 10.
 */
bool fs_il_offset_of_jitted(const struct fs_memory *memory, uint64_t debug_info, unsigned version,
			    uint32_t offset, uint32_t *ret);
