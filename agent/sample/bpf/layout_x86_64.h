/* What the programs know of the processor. Private to this folder. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/user.h>

enum {
	/* The kernel's struct pt_regs begins as this does. */
	FS_SAVED_SP_AT = offsetof(struct user_regs_struct, rsp),
	/* A first thread's stack lies in the highest 16 GiB, where an address has this above these bits. */
	FS_FIRST_STACK_BITS = 34,
	FS_FIRST_STACK_ZONE = 0x1fff,
};
