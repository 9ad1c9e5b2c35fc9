/* The CLI's manual, made from its table of commands. */
#pragma once

#include "cli/commands/command.h"
#include "common/manual/manual.h"

FS_MUST_CHECK struct fs_error *fs_cli_manual(struct fs_arena *arena, const struct fs_command *const *commands,
					     size_t count, struct fs_manual *ret);
