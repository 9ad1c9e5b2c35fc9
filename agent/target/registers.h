/* A thread's general registers, numbered as DWARF does for 64-bit code, in 32-bit code too. */
#pragma once

#include <sys/user.h>

#include "agent/target/registers_x86_64.h"
#include "common/base/macros.h"

struct fs_registers {
	uint64_t value[FS_REGISTER_COUNT];
	uint32_t known; /* bit N: value[N] can be trusted */
	bool is_32_bit;
};

static inline bool fs_register_is_known(const struct fs_registers *registers, uint64_t number)
{
	return number < FS_REGISTER_COUNT && (registers->known >> number & 1);
}

static inline size_t fs_word_size(bool is_32_bit)
{
	return is_32_bit ? sizeof(uint32_t) : sizeof(uint64_t);
}

/* `values` are the FS_REGISTER_COUNT words that perf writes for FS_PERF_REGISTER_MASK. */
struct fs_registers fs_registers_from_perf(const void *values, bool is_32_bit);
struct fs_registers fs_registers_from_ptrace(const struct user_regs_struct *values);
/* Such as "rax" or "eax"; NULL if code of that width has no such register. */
const char *fs_register_name(unsigned number, bool is_32_bit);
/* Our number for that of DWARF for code of that width; FS_REGISTER_COUNT, which is never known, for others.
 */
uint8_t fs_register_from_dwarf(uint64_t column, bool is_32_bit);
/* Likewise, the place among the registers for floating point; UINT64_MAX for others. */
uint64_t fs_vector_from_dwarf(uint64_t column, bool is_32_bit);
/* Bit N: a caller finds register N as it left it. */
uint32_t fs_registers_kept_by_calls(bool is_32_bit);

enum fs_call {
	FS_NO_CALL,
	FS_DIRECT_CALL,
	FS_INDIRECT_CALL,
};

/* The call instruction that the FS_CALL_SIZE_MAX bytes before some address end in. */
enum fs_call fs_code_last_call(const uint8_t code[static FS_CALL_SIZE_MAX]);
/* Whether they may end in a direct call, or a direct jump, and how far beyond them that leads. */
bool fs_code_last_branch(const uint8_t code[static FS_CALL_SIZE_MAX], bool is_call, int32_t *ret_distance);
/* The size of the direct jump that `code` starts with; 0 if it starts with anything else. */
size_t fs_code_jump_size(const uint8_t code[static FS_CALL_SIZE_MAX]);
