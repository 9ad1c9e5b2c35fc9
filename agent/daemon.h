/* The agent's life from start to exit: its command, its signals, and reloading. */
#pragma once

#include "agent/settings.h"

/*
 * Runs until the watched processes or the command end, or a signal says to stop. Without a command, SIGHUP
 * has the arguments and the config file read again. *ret_status is the command's exit status, or 0.
 */
FS_MUST_CHECK struct fs_error *fs_agent_run(const struct fs_agent_settings *settings, int argc, char **argv,
					    int *ret_status);
/* --drain */
FS_MUST_CHECK struct fs_error *fs_agent_drain(const struct fs_agent_settings *settings);
