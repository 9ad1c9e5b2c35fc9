/* What a signal says about a death. */
#pragma once

#include <signal.h>

#include "agent/capture/capture.h"

/* SIGQUIT dumps core too, but like SIGTERM it is somebody's request. */
bool fs_signal_is_crash(int signal);
/* The instruction faults again if the thread resumes without the signal. */
bool fs_signal_is_fault(const siginfo_t *info);
struct fs_capture_signal fs_signal_describe(const siginfo_t *info);
/* `inner_pid` is the receiver's, as its own namespace numbers it. */
bool fs_signal_is_from_outside(const siginfo_t *info, pid_t inner_pid);
