/*
 * What people type to pick frames. A pattern is text that a function's name contains, a glob for the whole
 * name, or several of those joined by "|". "module:GLOB" picks by module. Letter case counts only in a
 * pattern that has a capital.
 */
#pragma once

#include "common/stack/frame.h"

enum {
	FS_PATTERNS_MAX = 64 /* in one list */
};

/* An option check: FS_USAGE for text that cannot be a pattern. */
FS_MUST_CHECK struct fs_error *fs_pattern_check(const char *pattern);
bool fs_pattern_matches(const char *pattern, const struct fs_frame *frame);
