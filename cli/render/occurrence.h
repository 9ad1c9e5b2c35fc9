/* One death, as JSON and as text. */
#pragma once

#include "cli/render/frames.h"

/*
 * Checks the occurrence, which may be NULL, and gives the stack of each of its threads. The others need
 * both.
 */
FS_MUST_CHECK struct fs_error *fs_occurrence_decode(struct fs_arena *arena, const Fs__Occurrence *occurrence,
						    struct fs_stack **ret);
/* Fields: what died, of what, and how that is known. */
void fs_occurrence_put_facts(struct fs_page *page, const Fs__Occurrence *occurrence);
/* The threads, standard error and the registers. */
FS_MUST_CHECK struct fs_error *fs_occurrence_put_remains(struct fs_page *page,
							 const Fs__Occurrence *occurrence,
							 const struct fs_stack *stacks);
/* Likewise, for a process that was only caught at it. */
FS_MUST_CHECK struct fs_error *fs_occurrence_put_moment(struct fs_page *page,
							const Fs__Occurrence *occurrence,
							const struct fs_stack *stacks);
/* NULL when memory runs out. */
json_t *fs_occurrence_json(struct fs_page *page, const Fs__Occurrence *occurrence,
			   const struct fs_stack *stacks);
/* "TYPE: MESSAGE" */
const char *fs_exception_text(struct fs_page *page, const Fs__Exception *exception);
