/* Tells the OOM killer's SIGKILL from anyone else's. To a tracer they look the same. */
#pragma once

#include "agent/capture/kernel_log.h"

struct fs_oom_witness {
	struct fs_kernel_log log;
	uint64_t kills_explained; /* of the host's count, besides those that the log has given */
	uint64_t kills_a_tick_ago;
	int64_t last_tick;
};

void fs_oom_witness_init(struct fs_oom_witness *witness);
void fs_oom_witness_fini(struct fs_oom_witness *witness);
/* Call at least once a second, so that old kills explain no new death. */
void fs_oom_witness_tick(struct fs_oom_witness *witness);
/* For a process that is dying of SIGKILL. Without the log, only the PID in *ret is set. */
bool fs_oom_witness_saw(struct fs_oom_witness *witness, pid_t pid, struct fs_oom_kill *ret);
