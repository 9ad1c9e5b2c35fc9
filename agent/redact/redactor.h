/* Takes secrets out of a program's own words: passwords in URLs, bearer tokens, and what the rules match. */
#pragma once

#include "common/base/options.h"

#define FS_REDACTED "[redacted]"

enum {
	FS_REDACTION_RULES_MAX = 64
};

/* Safe to share between threads. */
struct fs_redactor;

/* An option check: FS_USAGE unless `pattern` is a regular expression as PCRE2 reads it. */
FS_MUST_CHECK struct fs_error *fs_redaction_check(const char *pattern);
/* With the built-in rules and `patterns`. It lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_redactor_new(struct fs_arena *arena, const struct fs_strings *patterns,
					       const struct fs_redactor **ret);
/*
 * `text`, which fs_text_clean has bounded, with FS_REDACTED for each match; NULL when memory runs out. Where
 * the text may have been cut, an end that is the start of a match goes too: `is_cut` says so of a text that
 * does not show it. All of it goes if a rule runs out of steps, or if `redactor` is NULL.
 */
const char *fs_redact(const struct fs_redactor *redactor, struct fs_arena *arena, const char *text,
		      bool is_cut);
