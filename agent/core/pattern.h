/* The language of kernel.core_pattern: ours, and the one that stood there before. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/options.h"

#define FS_CORE_COMMAND "core-handler"
#define FS_CORE_RUN "run"

enum {
	FS_PATTERN_MAX = 127 /* the kernel cuts a longer one silently */
};

/* What the kernel put for each specifier, by its letter; NULL for those that we did not ask for. */
struct fs_specifiers {
	const char *values['z' + 1];
};

/* The pattern that runs `executable`, and passes on all that `previous` needs. FS_LIMIT, FS_USAGE: it cannot
 * be. */
FS_MUST_CHECK struct fs_error *fs_pattern_compose(const char *executable, const char *previous,
						  struct fs_buffer *out);
bool fs_pattern_is_ours(const char *pattern);
/* From the arguments that our pattern expands to. Borrows them. */
struct fs_specifiers fs_specifiers_parse(char *const *arguments);
/* 0 if it is absent. */
uint64_t fs_specifier_number(const struct fs_specifiers *specifiers, char letter);

/* The arguments of a pattern that starts with "|". As the kernel does, it splits first and expands then. */
FS_MUST_CHECK struct fs_error *fs_pattern_expand_command(struct fs_arena *arena, const char *pattern,
							 const struct fs_specifiers *specifiers,
							 struct fs_strings *out);
/* The file that any other pattern names. `uses_pid` is kernel.core_uses_pid. */
void fs_pattern_expand_file(const char *pattern, const struct fs_specifiers *specifiers, bool uses_pid,
			    struct fs_buffer *out);
