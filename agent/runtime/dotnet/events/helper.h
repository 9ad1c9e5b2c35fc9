/*
 * The process that holds an agent's sessions. A runtime cannot exit while its events go unread, so this does
 * nothing but read them, and its watchdog ends it if it stalls.
 */
#pragma once

#include "common/base/error.h"

/* Returns when the agent has closed `socket` or died, and the sessions have ended. */
FS_MUST_CHECK struct fs_error *fs_events_serve(int socket);
