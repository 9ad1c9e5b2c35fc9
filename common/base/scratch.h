/* Room for a table that is read seldom, and should not count as memory. */
#pragma once

#include "common/base/error.h"

/* A file without a name, on the file system of `directory`; or in memory, if that has no such files. */
FS_MUST_CHECK struct fs_error *fs_scratch_open(const char *directory, int *ret_fd);
