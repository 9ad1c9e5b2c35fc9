/* How a process died: the offending thread's stack, the fault behind the signal, and the kind of death. */
#pragma once

#include "agent/crash/remains.h"
#include "common/base/hash.h"

#define FS_OOM_KILL "oom-kill"

struct fs_verdict {
	const char *kind;	       /* static text */
	struct fs_capture_fault cause; /* the fatal signal, or the fault that it only passes on */
	bool has_offender;	       /* else `cause` has no registers, and there was no walk */
	struct fs_findings findings;
	bool in_fault_handler; /* as in crash.proto */
};

/* Leaves the offending thread's stack in `walk`. */
FS_MUST_CHECK struct fs_error *fs_verdict_reach(struct fs_remains *remains, struct fs_walk *walk,
						struct fs_verdict *ret);
/*
 * Adds to a hash's preimage what is equal only for deaths that are sure to get one signature: the code that
 * the stack passes through, but not how often. It needs no names.
 */
void fs_verdict_put_likeness(struct fs_buffer *preimage, const struct fs_remains *remains,
			     const struct fs_walk *walk, const struct fs_verdict *verdict);
