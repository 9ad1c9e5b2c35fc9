/* `catch`: waits for signals, stack overflows or exceptions, and emits a Hit for each. */
#pragma once

#include "agent/inspect/inspection.h"

/* Call with the limits and signal settings that a command is to inherit. */
FS_MUST_CHECK struct fs_error *fs_inspect_catch(struct fs_inspection *inspection);
