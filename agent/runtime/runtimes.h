/* The plug-ins that apply to one process, asked in order of their table. Zeroed, it holds none. */
#pragma once

#include "agent/runtime/runtime.h"

enum {
	FS_RUNTIMES_MAX = 16
};

/* NULL-terminated. The more specific come first; the last is for native code, and applies to every process.
 */
extern const struct fs_runtime_ops *const fs_runtime_table[];

struct fs_runtimes {
	const struct fs_runtime_ops
		*found[FS_RUNTIMES_MAX]; /* by position in the table; NULL if it does not apply */
	void *states[FS_RUNTIMES_MAX];
	uint64_t generation;		      /* the target's, plus one, when they were asked */
	const struct fs_runtime_ops *planner; /* of `plan`; NULL if no plug-in has one */
	struct fs_chain_plan plan;
};

/* Asks the plug-ins of `table` again if the target's mappings have changed. */
FS_MUST_CHECK struct fs_error *fs_runtimes_update(struct fs_runtimes *runtimes,
						  const struct fs_runtime_ops *const *table,
						  const struct fs_target *target,
						  const struct fs_space *space);
void fs_runtimes_fini(struct fs_runtimes *runtimes);
/* Whether one of them has deaths that are an exit status. */
bool fs_runtimes_die_by_exit(const struct fs_runtimes *runtimes);
#define fs_cleanup_runtimes fs_runtimes_fini

/* Whether one of them changes a walk after its last step. */
bool fs_runtimes_finish_walks(const struct fs_runtimes *runtimes);

/* The walker's callbacks; their context is a struct fs_runtimes. */
fs_step_fn fs_runtimes_step;
fs_finish_fn fs_runtimes_finish;
/* Each as in struct fs_runtime_ops, of the first plug-in that has an answer. */
const struct fs_site *fs_runtimes_name_code(const struct fs_runtimes *runtimes, uint64_t return_address,
					    int64_t taken);
bool fs_runtimes_count_throws(const struct fs_runtimes *runtimes, uint32_t *ret);
const char *fs_runtimes_find_problem(const struct fs_runtimes *runtimes);
void fs_runtimes_mark_machinery(const struct fs_runtimes *runtimes, struct fs_walk *walk);
void fs_runtimes_describe(const struct fs_runtimes *runtimes, const struct fs_target *target,
			  struct fs_application *ret);
/* Static text; "signal" if no plug-in knows better. */
const char *fs_runtimes_classify(const struct fs_runtimes *runtimes, const struct fs_death *death);
/* The first plug-in that can count this process's exceptions, and where; NULL if none can. */
const struct fs_throw_ops *fs_runtimes_find_throw_hook(const struct fs_runtimes *runtimes,
						       const struct fs_target *target,
						       struct fs_throw_hook *ret);
/* The state that goes with those functions; NULL if there is none. */
void *fs_runtimes_throw_state(const struct fs_runtimes *runtimes, const struct fs_throw_ops *throws);
/* Of the first plug-in that applies and has one; else NULL. */
const struct fs_listener_ops *fs_runtimes_find_listener(const struct fs_runtimes *runtimes);
/* The listener whose helper has that name, as far as the kernel keeps a name; else NULL. */
const struct fs_listener_ops *fs_listener_of_helper(const char *name);
