/* One death, as JSON and as text. */
#pragma once

#include "cli/render/traces.h"

/* Borrows from the message. */
struct fs_occurrence {
	const Fs__Occurrence *message;
	struct fs_stack *stacks; /* of each thread */
	struct fs_exceptions exceptions;
};

/* Checks the message, which may be NULL. */
FS_MUST_CHECK struct fs_error *fs_occurrence_decode(struct fs_arena *arena, const Fs__Occurrence *message,
						    struct fs_occurrence *ret);
/* Fields: what died, of what, and how that is known. */
void fs_occurrence_put_facts(struct fs_page *page, const struct fs_occurrence *occurrence);
/* The exceptions' traces, the threads, standard error and the registers. */
FS_MUST_CHECK struct fs_error *fs_occurrence_put_remains(struct fs_page *page,
							 const struct fs_occurrence *occurrence);
/* Likewise, for a process that was only caught at it. */
FS_MUST_CHECK struct fs_error *fs_occurrence_put_moment(struct fs_page *page,
							const struct fs_occurrence *occurrence);
/* NULL when memory runs out. */
json_t *fs_occurrence_json(struct fs_page *page, const struct fs_occurrence *occurrence);
