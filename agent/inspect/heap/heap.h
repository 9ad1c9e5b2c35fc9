/* The `heap` commands. */
#pragma once

#include "agent/inspect/inspection.h"

FS_MUST_CHECK struct fs_error *fs_inspect_heap(struct fs_inspection *inspection);
