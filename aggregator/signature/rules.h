/* The frames that a crash passes through but that are never to blame for it. */
#pragma once

#include "common/base/options.h"
#include "common/stack/stack.h"

/* Stored with each fingerprint, so that a later version knows which to compute again. */
#define FS_RULES_VERSION 3

/* The operator's own rules, as globs. Zeroed, there are none. */
struct fs_skip_rules {
	struct fs_strings functions, modules;
};

/* Whether no frame is in a shared C library, so that the library's functions can be told only by their names.
 */
bool fs_stack_is_static(const struct fs_stack *stack);

struct fs_skip {
	const char *reason; /* words that follow "skipped as"; NULL if the frame may be blamed */
	const char *glob;   /* the operator's, if the rule is one of theirs; it completes the reason */
};

/* `rules` may be NULL. `scratch` saves allocations, and is left failed when memory runs out. */
struct fs_skip fs_skip_find(const struct fs_skip_rules *rules, const struct fs_frame *frame, bool is_static,
			    struct fs_buffer *scratch);
/* Whether it is of a language with a runtime, other than .NET. Its name is then exactly as that spells it. */
bool fs_frame_is_managed(const struct fs_frame *frame);
/* Whether the frame is in a shared C library. */
bool fs_frame_is_c_library(const struct fs_frame *frame);
/* Whether it is a library's function that reports a failure, so that whatever it calls is only the report. */
bool fs_frame_starts_report(const struct fs_frame *frame);
