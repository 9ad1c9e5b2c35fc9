/* Starting the inspector, for whoever asks for an inspection. proto/stream.h has the contract. */
#pragma once

#include <signal.h>

#include "proto/stream.h"

#define FS_INSPECTOR_PROGRAM "fleetstack-agent"
/* What it calls itself, so that no agent watches it. */
#define FS_INSPECTOR_NAME "fleetstack-inspector"

struct fs_inspector_setup {
	const char *program;	     /* fleetstack-agent: a path, or a name to look for on PATH */
	const sigset_t *signal_mask; /* NULL for ours */
	const int *shared;	     /* a descriptor that it gets as FS_INSPECT_SHARED; may be NULL */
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
/* Waits for it to exit, and kills it at `deadline`. Gives its wait status; -1 if another thread has reaped
 * it. */
int fs_inspector_reap(pid_t pid, int64_t deadline);
