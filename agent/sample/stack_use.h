/* How much of its thread's stack a sample has in use. */
#pragma once

#include "agent/unwind/walker.h"

/* Memory that may be a thread's stack. */
struct fs_stack_area {
	uint64_t low, end; /* the stack can grow down to `low` */
	uint64_t top;	   /* where it starts; 0 until that is known */
	pid_t tid;	   /* whose top that is; 0 for the first stack, which has no other use */
};

/* Those of one process. Zeroed, it is ready for use; after an exec it must be emptied. */
struct fs_stack_areas {
	FS_ARRAY(struct fs_stack_area) all; /* in order */
	int64_t read_at, patience;
};
void fs_stack_areas_fini(struct fs_stack_areas *areas);

/* `size` is 0 where the stack's bounds are unknown, as for a coroutine or without a limit. */
struct fs_stack_use {
	uint64_t used, size;
};

/* The stack pointers of a sample's first and last frames, and why that is the last. */
struct fs_stack_reach {
	uint64_t leaf, last;
	enum fs_stack_end end;
};

/* `now` is on the boot clock. Reads /proc at most once a second. */
struct fs_stack_use fs_stack_use_measure(struct fs_stack_areas *areas, pid_t tid,
					 const struct fs_stack_reach *reach, int64_t now);
