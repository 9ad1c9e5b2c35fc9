/* `crashes --follow` */
#pragma once

#include "cli/commands/command.h"

/* Prints the deaths that `crashes` matches as they arrive, until Ctrl-C or, with --check, the first. */
FS_MUST_CHECK struct fs_error *fs_follow_crashes(struct fs_invocation *invocation,
						 Fs__CrashesRequest *crashes);
