/*
 * Works round two faults of nng 1.5.2 by defining `sendmsg` and `sysconf` in the executable, where they take
 * the place of libc's for nng too. Calling fs_nng_start links the definitions in.
 */
#pragma once

#include <nng/nng.h>

#include "common/base/error.h"

/* Starts nng's threads, if this is the first call. Comes before any other use of nng; do not fork after it.
 */
FS_MUST_CHECK struct fs_error *fs_nng_start(void);
/* NULL if `result` is 0; else FS_UNAVAILABLE, or FS_NOMEM, with "doing: nng's words". */
FS_MUST_CHECK struct fs_error *fs_nng_check(int result, const char *doing);
