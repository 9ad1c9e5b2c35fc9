/*
 * How a perf event stops the thread that sets it off: by a signal that is ignored by default, which stops a
 * tracee there and then, and does nothing once the tracer has gone.
 */
#pragma once

#include <signal.h>

#include "common/base/buffer.h"

/* The signals that a thread catches or blocks, from its status in /proc. Bit N-1 is signal N. */
uint64_t fs_brake_taken_signals(const struct fs_buffer *status);
/* Changes the event's brake from `brake` to a signal that is not `taken`, or to none (0). Returns which it
 * has.
 */
int fs_brake_choose(int event, int brake, uint64_t taken);
bool fs_brake_is_possible(int signal);
/* Whether that event sent the signal. */
bool fs_brake_is_of(int event, const siginfo_t *info);
