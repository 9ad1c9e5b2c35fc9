/* The remains of a process as a Crash message: every thread unwound and named, and no memory of the process.
 */
#pragma once

#include "agent/crash/remains.h"
#include "proto/crash.pb-c.h"

/* Sets all but the workload. The message lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_crash_report(struct fs_arena *arena, struct fs_remains *remains,
					       Fs__Crash **ret);
