/* The order of paths: by their functions' indices, and each after those that go on from it. */
#pragma once

#include "cli/export/paths.h"

FS_MUST_CHECK struct fs_error *fs_paths_sort(struct fs_paths *paths);
