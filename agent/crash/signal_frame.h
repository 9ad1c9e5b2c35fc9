/* What the kernel left on a stack when it ran a signal handler. It stands in for what a tracer would have
 * seen. */
#pragma once

#include "agent/capture/capture.h"

/*
 * `sp` is that of the trampoline to which the handler returns, and `ip` is where the thread was interrupted.
 * False unless the frame shows that the handler was run for a fault of that very instruction.
 */
bool fs_signal_frame_fault(const struct fs_memory *memory, const struct fs_capture_process *process,
			   bool is_32_bit, uint64_t sp, uint64_t ip, struct fs_capture_fault *ret);
