/* Starting the inspector, for whoever asks for an inspection. proto/stream.h has the contract. */
#pragma once

#include <signal.h>

#include "proto/stream.h"

#define FS_INSPECTOR_PROGRAM "fleetstack-agent"

struct fs_inspector_setup {
	const char *program; /* fleetstack-agent: a path, or a name to look for on PATH */
	const sigset_t *signal_mask;
	/*
	 * It will start a command, which must have our terminal, descriptors and signal settings. Otherwise
	 * it has only our standard error, and no signal for our process group reaches it.
	 */
	bool runs_command;
	bool output_to_stderr; /* the command's */
};

/* The caller closes *ret_socket and reaps *ret_pid. FS_GONE: there is no such program. */
FS_MUST_CHECK struct fs_error *fs_inspector_start(const struct fs_inspector_setup *setup, pid_t *ret_pid,
						  int *ret_socket);
/* Reaps an inspector whose stream ended early, and says how it died. */
FS_ERROR_MAKER struct fs_error *fs_inspector_lost(pid_t pid);
/* Gives its wait status, once it has let go of its target and exited. One that takes over 5 s is killed. */
int fs_inspector_reap(pid_t pid);
