/* Machine code, reduced to what it does to the stack and to the flow of control. */
#pragma once

#include "agent/target/registers.h"
#include "common/elf/file.h"

enum fs_effect {
	FS_EFFECT_NONE,
	FS_EFFECT_PADDING,
	FS_EFFECT_PUSH,	      /* of register `value`, or of something else if that is FS_REGISTER_COUNT */
	FS_EFFECT_POP,	      /* likewise */
	FS_EFFECT_ADD_TO_SP,  /* `value` */
	FS_EFFECT_SP_FROM_FP, /* plus `value` */
	FS_EFFECT_SP_LOST,    /* it changes by an amount that the code does not show */
	FS_EFFECT_FP_FROM_SP,
	FS_EFFECT_FP_CLEARED,
	FS_EFFECT_LEAVE,
	FS_EFFECT_HALT, /* it faults, which the compiler may not know */
	FS_EFFECT_TRAP, /* or it is no instruction */
	FS_EFFECT_RETURN,
	FS_EFFECT_INDIRECT_CALL,
	FS_EFFECT_INDIRECT_JUMP,
	FS_EFFECT_ADDRESS, /* it takes one. From here on, `value` is the offset that it refers to. */
	FS_EFFECT_CALL,
	FS_EFFECT_JUMP,
	FS_EFFECT_BRANCH,
};

struct fs_instruction {
	uint32_t offset;
	int32_t value;
	uint16_t written; /* bit N: register N */
	uint8_t effect;
};

struct fs_code_piece {
	const uint8_t *bytes;
	uint32_t size;
	uint32_t offset; /* from some place before all the pieces; they all end below 2 GB */
};

/* Decodes the instruction at `offset`, which lies in the piece. Returns its length, at least 1. */
uint32_t fs_instruction_decode(const struct fs_code_piece *piece, uint32_t offset,
			       struct fs_instruction *ret);
/* Whether the file begins with musl's start-up code: it is that library, or a program that was built on it.
 */
bool fs_code_is_musl(const struct fs_elf *elf);
