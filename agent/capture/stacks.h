/* Which memory holds a stopped thread's frames. */
#pragma once

#include <sys/user.h>

#include "common/base/procfs.h"

struct fs_span {
	uint64_t start, end;
};

enum {
	FS_STACK_SPANS = 2
};

typedef FS_ARRAY(struct fs_proc_mapping) fs_proc_mappings;

/*
 * The inner frames come first, and a span may be empty. The last is on the stack where the thread began.
 * `is_first`: it is the process's first thread.
 */
void fs_stack_spans(const fs_proc_mappings *mappings, const struct user_regs_struct *registers, bool is_first,
		    struct fs_span ret[static FS_STACK_SPANS]);
