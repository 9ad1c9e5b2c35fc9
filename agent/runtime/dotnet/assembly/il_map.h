/* The table that the JIT compiler leaves with each method: from machine code to places in its IL. */
#pragma once

#include "agent/target/memory.h"

/*
 * `debug_info` is the first word of the method's code header, and `version` the runtime's major one. `offset`
 * counts from the start of the body and lies inside the instruction. A prolog belongs to the first statement.
 */
bool fs_il_offset_of_jitted(const struct fs_memory *memory, uint64_t debug_info, unsigned version,
			    uint32_t offset, uint32_t *ret);
