/* The frames that a crash passes through but that are never to blame for it. */
#pragma once

#include "common/base/options.h"
#include "common/stack/stack.h"

/* Stored with each fingerprint, so that a later version knows which to compute again. */
#define FS_RULES_VERSION 1

/* The operator's own rules, as globs. Zeroed, there are none. */
struct fs_skip_rules {
	struct fs_strings functions, modules;
};

/* Whether no frame is in a shared C library, so that the library's functions can be told only by their names.
 */
bool fs_stack_is_static(const struct fs_stack *stack);
/* Why the frame is skipped, as words that follow "skipped as"; NULL if it may be blamed. */
const char *fs_skip_reason(const struct fs_frame *frame, bool is_static);
