/*
 * A stalled tracer would hang its tracees, so it sets a kernel timer that sends it SIGKILL, and must keep
 * putting that off. This works while it is stopped, and with the agent dead. Its death detaches every tracee.
 */
#pragma once

#include "common/base/clock.h"

#define FS_WATCHDOG_TIMEOUT (3 * FS_SECOND)

FS_MUST_CHECK struct fs_error *fs_watchdog_start(void);
/* Cheap enough to call in any loop. */
void fs_watchdog_feed(void);
