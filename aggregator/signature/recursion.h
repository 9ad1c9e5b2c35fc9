/* The functions of the recursion that overflowed a stack, in an order that is the same wherever it ended. */
#pragma once

#include "aggregator/signature/draft.h"

/*
 * Looks at the frames from position *first on, and adds the recursion's tokens. It adds none if there is no
 * recursion, as when one frame was too large, or if all of it is skipped; *first then moves past it.
 */
FS_MUST_CHECK struct fs_error *fs_blame_recursion(struct fs_draft *draft, size_t *first);
