/* The trampoline that a signal's handler returns to, and the system call in which it ends. */
#pragma once

#include "agent/unwind/rule.h"

/* Whether an interrupted thread has just made a system call, as far as its registers tell. */
bool fs_may_be_returning_from_signal(const struct fs_registers *registers);
