/* A list of sampled stacks, for the replies that hold one. */
#pragma once

#include "cli/render/frames.h"

/* What a profile rests on. The second gives an object; NULL when memory runs out. */
void fs_coverage_text(struct fs_page *page, const Fs__Coverage *coverage);
json_t *fs_coverage_json(const Fs__Coverage *coverage);

/* Checks the reply, and gives each of its stacks. */
FS_MUST_CHECK struct fs_error *fs_stacks_decode(struct fs_arena *arena, const Fs__StacksReply *reply,
						struct fs_stack **ret);
/* An array; NULL when memory runs out. */
json_t *fs_stacks_json(struct fs_page *page, const Fs__StacksReply *reply, const struct fs_stack *stacks);
/* A row of `top`, which has its frame; NULL when memory runs out. */
json_t *fs_function_json(const Fs__Function *function, const Fs__Coverage *coverage);

/* What people see as the name of a group of --by. */
static inline const char *fs_group_label(const char *name)
{
	return *name ? name : "(unknown)";
}
