/* From threads that the tracer has stopped to what a capture is written from. */
#pragma once

#include "agent/capture/writer.h"
#include "agent/trace/hold.h"

/* A descriptor for `proc` of struct fs_held_process. */
int fs_copy_open_proc(pid_t tid);
/* With its name and registers, as far as they can be read. */
struct fs_capture_thread fs_copy_thread(const struct fs_held_thread *stopped, bool crashed);
/* Adds the threads, `offender` first; that is 0 if it is not known. FS_GONE: there are none. */
FS_MUST_CHECK struct fs_error *fs_copy_threads(struct fs_held_process *held, const fs_hold *hold,
					       pid_t offender);
