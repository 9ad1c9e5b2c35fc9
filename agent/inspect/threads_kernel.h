/* The kernel's part of the stacks of sleeping threads, for `threads --kernel`. */
#pragma once

#include "proto/inspect.pb-c.h"
#include "proto/stacks.h"

/* Puts the frames in `text`, which is as /proc/PID/stack, before the thread's own. */
FS_MUST_CHECK struct fs_error *fs_thread_add_kernel_frames(struct fs_frame_table *table, const char *text,
							   Fs__InspectedThread *inspected);
