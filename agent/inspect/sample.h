/* `sample`: snapshots at intervals, with each stack weighted by the CPU time that its thread used around it.
 */
#pragma once

#include "agent/inspect/inspection.h"

FS_MUST_CHECK struct fs_error *fs_inspect_sample(struct fs_inspection *inspection);
