/* The parts of one x86-64 instruction. Registers have the numbers that instructions give them. */
#pragma once

#include "common/base/macros.h"

enum {
	FS_X86_SIZE_MAX = 15,
	FS_X86_AX = 0,
	FS_X86_CX = 1,
	FS_X86_DX = 2,
	FS_X86_BX = 3,
	FS_X86_SP = 4,
	FS_X86_BP = 5,
	FS_X86_SI = 6,
	FS_X86_DI = 7,
	FS_X86_R10 = 10,
	FS_X86_REGISTERS = 16,
	FS_X86_NO_REGISTER = FS_X86_REGISTERS,
};

struct fs_x86_instruction {
	uint8_t size;
	uint16_t opcode; /* 0x1NN follows 0f, 0x2NN 0f 38, and 0x3NN 0f 3a; the low bits of a register stay in
			    it */
	bool has_rex, is_wide, is_short, has_f3;
	bool in_memory, has_index;
	uint8_t reg;
	uint8_t rm; /* the other operand, the base of its address, or the register in the opcode */
	int32_t displacement;
	int64_t immediate;
	uint16_t written; /* bit N: it may change register N. Pushes and pops leave out the stack pointer. */
	bool writes_memory; /* at its operand, by an integer operation */
};

/* `code` has room for twice FS_X86_SIZE_MAX bytes. False if they are no instruction. */
bool fs_x86_decode(const uint8_t *code, struct fs_x86_instruction *ret);

enum fs_x86_flow {
	FS_X86_STRAIGHT,
	FS_X86_BRANCH,
	FS_X86_JUMP,
	FS_X86_INDIRECT_JUMP,
	FS_X86_CALL,
	FS_X86_RETURN,
};

/* What is direct leads `immediate` bytes beyond the instruction's end. */
enum fs_x86_flow fs_x86_flow_of(const struct fs_x86_instruction *instruction);
/* Whether it copies one whole register to another. */
bool fs_x86_moves(const struct fs_x86_instruction *instruction, unsigned to, unsigned from);

/* The number that struct fs_registers has for a register. */
static inline uint8_t fs_x86_dwarf_number(unsigned number)
{
	return number < 8 ? (uint8_t) "\0\2\1\3\7\6\4\5"[number] : (uint8_t)number;
}
