/* How to get from the registers at one address to those of the caller. Valid in any process. */
#pragma once

#include "agent/unwind/expression.h"
#include "common/stack/stack.h"

/* The CFA is the value that the stack pointer had before the call. */
enum fs_recovery_kind {
	FS_SAVED_AT_OFFSET,	/* in memory, at CFA + offset */
	FS_IN_REGISTER,		/* in register number `offset` */
	FS_SAVED_AT_EXPRESSION, /* in memory, at the address that the expression gives */
	FS_EXPRESSION_VALUE,
};

struct fs_recovery {
	uint8_t number; /* the register */
	uint8_t kind;
	int32_t offset;
	const struct fs_expression *expression;
};

struct fs_rule {
	bool is_root;	      /* there is no caller */
	bool is_signal_frame; /* the "caller" was interrupted, and its address is not a return address */
	bool is_forged;	      /* no call made the frame: its return address is not at the top */
	bool is_32_bit;
	uint8_t cfa_register;
	uint8_t recovery_count;
	int32_t cfa_offset;
	uint32_t preserved;			    /* bit N: register N is the caller's too */
	const struct fs_expression *cfa_expression; /* if not NULL, it replaces the register and offset */
	struct fs_recovery recoveries[];
};

/* The rule for code that has put `pushed` bytes on the stack since it was called. NULL when memory runs out.
 */
struct fs_rule *fs_rule_after_call(struct fs_arena *arena, unsigned pushed, bool is_32_bit);
/* Turns `registers` into the caller's. If it cannot, leaves them useless and sets *ret_end. */
bool fs_rule_apply(const struct fs_rule *rule, const struct fs_memory *memory, struct fs_registers *registers,
		   enum fs_stack_end *ret_end);
/* False if it cannot be found. */
bool fs_rule_find_cfa(const struct fs_rule *rule, const struct fs_memory *memory,
		      const struct fs_registers *registers, uint64_t *ret);
