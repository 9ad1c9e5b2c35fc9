/* Copies a held process into a capture. */
#pragma once

#include "agent/trace/capture.h"
#include "agent/trace/hold.h"
#include "agent/trace/protocol.h"

/* The capture and the files that it describes. Zeroed, it is empty. */
struct fs_capture_files {
	int fds[FS_TRACER_FDS_MAX];
	size_t count;
};

/*
 * `offender` is 0 if it is not known. Stacks are copied, the offender's first, until `budget` bytes are used;
 * after that each thread gets only its innermost frames. Close `out` after a failure too.
 */
FS_MUST_CHECK struct fs_error *fs_capture_write(struct fs_capture_process *process, const fs_hold *hold,
						pid_t offender, size_t budget, struct fs_capture_files *out);
void fs_capture_files_close(struct fs_capture_files *files);
#define fs_cleanup_capture_files fs_capture_files_close
