/* Where a function finds its arguments, at its first instruction. */
#pragma once

#include "agent/target/memory.h"
#include "agent/target/registers.h"

/* rdi; or for 32-bit code the stack, past the return address. */
static inline uint64_t fs_first_argument(const struct fs_registers *registers, const struct fs_memory *stack)
{
	return registers->is_32_bit ? fs_memory_word(stack, registers->value[FS_REGISTER_SP] + 4, 4)
				    : registers->value[5];
}

/* rsi; or for 32-bit code the stack, past the return address and the first. */
static inline uint64_t fs_second_argument(const struct fs_registers *registers, const struct fs_memory *stack)
{
	return registers->is_32_bit ? fs_memory_word(stack, registers->value[FS_REGISTER_SP] + 8, 4)
				    : registers->value[4];
}
