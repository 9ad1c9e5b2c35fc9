/*
 * Puts an interpreter's frames among the native ones. Each time that its loop is entered, it has a native
 * frame, a host, in which a run of interpreted frames goes on.
 */
#pragma once

#include "agent/unwind/walker.h"

/* Zeroed, it is empty. Using it again saves allocations. All lists start at the innermost. */
struct fs_weave {
	FS_ARRAY(struct fs_woven {
		const struct fs_site *site;
		size_t run;
	})
	frames;
	size_t run_count;
	FS_ARRAY(size_t) hosts; /* positions among the walk's steps */
	bool is_cut;		/* there are more frames */
	FS_ARRAY(struct fs_step) steps;
};

/* The one weave, emptied. */
struct fs_weave *fs_weave_begin(void);
/* To the present run. A site without a frame is left out. */
FS_MUST_CHECK struct fs_error *fs_weave_add(struct fs_weave *weave, const struct fs_site *site);
/* Adds the step in whose frame `address` lies, unless there is none beyond the last host. */
FS_MUST_CHECK struct fs_error *fs_weave_add_host_at(struct fs_weave *weave, const struct fs_walk *walk,
						    uint64_t address, bool *ret_found);
/* For hosts that the interpreter has entered or is leaving, and that have no run. */
void fs_weave_drop_inner_hosts(struct fs_weave *weave, size_t count);

/* Whether a native frame only gets from one interpreted frame to the next. `is_leaf`: none lies within it. */
typedef bool fs_glue_fn(const void *state, const struct fs_site *site, bool is_leaf);
/*
 * Replaces each host by its run, and takes out the glue up to the outermost. Where the native walk was cut
 * short, the runs beyond it follow its last step, and the stack still counts as cut.
 */
FS_MUST_CHECK struct fs_error *fs_weave_into(struct fs_weave *weave, struct fs_walk *walk,
					     fs_glue_fn *is_glue, const void *state, size_t depth_max);
