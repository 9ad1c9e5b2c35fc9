/*
 * A signal must reach the command once. One that was sent to the agent alone has to be passed on; one sent to
 * the whole process group or cgroup has arrived already. The witness is a helper beside both that tells which
 * it was.
 */
#pragma once

#include "common/base/helper.h"

/* Not "fleetstack-...": a pkill that is meant for the agent must not reach it. */
#define FS_WITNESS_NAME "signal-witness"

/* Whether the witness got this signal too. Takes up to 50 ms when it did not. */
bool fs_witness_saw(const struct fs_helper *witness, int signal);
/* From then on it misses what is sent to our process group, as the command does. */
void fs_witness_leave_group(const struct fs_helper *witness);
/* The helper's own loop; returns when the agent has gone. */
FS_MUST_CHECK struct fs_error *fs_witness_serve(int socket);
