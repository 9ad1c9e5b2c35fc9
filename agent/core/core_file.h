/* Writes a core file as the kernel would have. */
#pragma once

#include "agent/core/chain.h"

/*
 * As the process's user and under its root and working directory, unless the dump is root's; never through a
 * final symlink or into a file that was there; and within its limit on the size. This process takes on those
 * credentials for good.
 */
FS_MUST_CHECK struct fs_error *fs_core_file_write(const char *pattern, const struct fs_core_dump *dump);
