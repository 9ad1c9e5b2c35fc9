/* Which memory holds a stopped thread's frames. */
#pragma once

#include <sys/user.h>

#include "agent/runtime/runtime.h"

enum {
	FS_STACK_SPANS = 2
};

/*
 * The inner frames come first, and a span may be empty. The last is on the stack where the thread began.
 * `is_first`: it is the process's first thread. `memory` is a descriptor of the process's, or -1.
 */
void fs_stack_spans(const fs_proc_mappings *mappings, const struct user_regs_struct *registers, bool is_first,
		    int memory, struct fs_span ret[static FS_STACK_SPANS]);
