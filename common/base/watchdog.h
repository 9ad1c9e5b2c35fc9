/*
 * A kernel timer that sends this process SIGKILL unless it keeps putting that off. It works while the process
 * is stopped or stuck, and needs no other process. A forked child has none.
 */
#pragma once

#include "common/base/clock.h"
#include "common/base/error.h"

FS_MUST_CHECK struct fs_error *fs_watchdog_start(int64_t timeout);
/* Cheap enough to call in any loop. Does nothing while the watchdog is not running. */
void fs_watchdog_feed(void);
void fs_watchdog_stop(void);
