/* Which functions of a stack are to blame, where it is not a runaway recursion. Private to this folder. */
#pragma once

#include "aggregator/signature/draft.h"

/* Adds the tokens for the frames from position `first` on. There are none only if there are no frames. */
FS_MUST_CHECK struct fs_error *fs_blame_functions(struct fs_draft *draft, size_t first);
/* Adds those for the frames from `first` to before `end`, and none if all of them are skipped. */
FS_MUST_CHECK struct fs_error *fs_blame_range(struct fs_draft *draft, size_t first, size_t end);
/* Adds the token of a throw's site, unless the stack is empty. The frames beyond the site have no say. */
FS_MUST_CHECK struct fs_error *fs_blame_throw(struct fs_draft *draft);
