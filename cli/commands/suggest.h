/* What a failed command may have meant. */
#pragma once

#include "cli/commands/command.h"

/*
 * Consumes `error`, which may be NULL, and returns it with "(did you mean NAME?)" if `operand` is a slip for
 * one of the command's verbs, or the service or host of an inspection for one that the aggregator knows.
 */
FS_MUST_CHECK struct fs_error *fs_suggest(const struct fs_invocation *invocation, const char *operand,
					  struct fs_error *error);
