/* Why a process cannot be watched or inspected: the real cause, and its remedy. */
#pragma once

#include "common/base/procfs.h"

/*
 * Whether `pid` is a living process with a program, which this user may look into. `option` is what goes
 * before a PID on the command line, or "". FS_GONE, FS_USAGE (it is a thread), FS_UNSUPPORTED, FS_DENIED.
 */
FS_MUST_CHECK struct fs_error *fs_access_check(pid_t pid, const char *option, struct fs_proc_stat *ret);
/* For when the kernel has refused ptrace, or a file of the process, with the errno `number`. */
FS_ERROR_MAKER struct fs_error *fs_access_explain(pid_t pid, int number);
/* For when `tracer` is in the way. */
FS_ERROR_MAKER struct fs_error *fs_access_explain_tracer(pid_t pid, pid_t tracer);
