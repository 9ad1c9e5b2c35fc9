/* The remains of a process as a Crash message: every thread unwound and named. */
#pragma once

#include "agent/crash/remains.h"
#include "proto/crash.pb-c.h"

/* Sets all but the workload, with at most `stderr_lines` of those. The message lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_crash_report(struct fs_arena *arena, struct fs_remains *remains,
					       size_t stderr_lines, Fs__Crash **ret);
/* Only what is needed to group the crash and its like. It borrows from `whole`. */
Fs__Crash fs_crash_abridge(const Fs__Crash *whole);
