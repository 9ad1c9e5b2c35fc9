/*
 * Connecting to a process's diagnostics socket. It lies in that process's file system, where any look-up may
 * hang, so a child makes the connection and hands it over. For a process of one thread that ignores SIGCHLD.
 */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"

struct fs_peer {
	pid_t pid;
	int64_t started; /* as fs_proc_stat gives it */
};

/* *ret_channel becomes readable with the outcome. Closing it gives up. */
FS_MUST_CHECK struct fs_error *fs_diagnostics_dial(const struct fs_peer *peer, int *ret_channel);
/*
 * *ret_socket does not block, and leads to that very process. It stays as it was if the outcome is not in
 * yet. An error names its remedy.
 */
FS_MUST_CHECK struct fs_error *fs_diagnostics_answer(int channel, int *ret_socket);
