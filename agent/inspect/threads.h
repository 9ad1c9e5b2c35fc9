/* `fleetstack threads`: every thread's whole stack, what it waits on, and its variables. */
#pragma once

#include "agent/inspect/inspection.h"

/* Emits one Snapshot, of a live process or of a core. */
FS_MUST_CHECK struct fs_error *fs_inspect_threads(struct fs_inspection *inspection);
