/*
 * The DWARF expressions of call-frame information: signal frames, realigned stacks, hand-written assembly.
 * libunwind's own evaluator trusts them, and would loop for ever or divide by zero on a crafted file.
 */
#pragma once

#include "agent/target/memory.h"
#include "agent/target/registers.h"

struct fs_expression {
	size_t size;
	uint8_t code[];
};

enum fs_evaluation {
	FS_EVALUATED,
	FS_EVALUATION_UNREADABLE, /* it needs memory that is not there */
	FS_EVALUATION_INVALID,	  /* malformed, too long, or it needs an unknown register */
};

/* `first`, unless NULL, is pushed before the expression starts. */
enum fs_evaluation fs_expression_evaluate(const struct fs_expression *expression,
					  const struct fs_registers *registers,
					  const struct fs_memory *memory, const uint64_t *first,
					  uint64_t *ret);
