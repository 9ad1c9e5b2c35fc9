/*
 * What every program answers that is not for people: `__complete WORD...` to a shell, and `__manual DIR` to
 * the build, which writes the man pages, the shells' scripts and an example config as they are installed
 * under share/.
 */
#pragma once

#include "common/manual/completion.h"

bool fs_is_hidden_command(int argc, char **argv);
/* For `offer_values`, see struct fs_completion. */
FS_MUST_CHECK struct fs_error *fs_run_hidden_command(const struct fs_manual *manual, int argc, char **argv,
						     void (*offer_values)(struct fs_completion *));
