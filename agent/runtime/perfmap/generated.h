/* Keeping, in a capture, the generated code that its stacks run: no file has it. */
#pragma once

#include "agent/runtime/runtime.h"

/* Above lies the kernel's page for old system calls. */
static inline bool fs_is_user_address(uint64_t address)
{
	return address <= INT64_MAX;
}

bool fs_has_generated_code(const struct fs_dying *dying);
/* The code around each thread's address, and around every word on a stack that points into such code. */
void fs_keep_generated_code(const struct fs_dying *dying, const struct fs_keeping *keeping);

/* `words` are FS_STACK_SCAN_WORDS in a row, the first of which is at `address`. */
typedef void fs_stack_visitor(void *context, uint64_t address, const uint64_t *words);

enum {
	FS_STACK_SCAN_WORDS = 3
};

/* Visits each word of a stack in turn, from the innermost, up to a limit. */
void fs_scan_stack(const struct fs_dying *dying, struct fs_span stack, fs_stack_visitor *visit,
		   void *context);
