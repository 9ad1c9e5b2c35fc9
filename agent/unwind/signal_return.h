/* The trampoline that a signal's handler returns to, and the system call in which it ends. */
#pragma once

#include "agent/unwind/rule.h"
#include "common/elf/file.h"

/* Whether an interrupted thread has just made a system call, as far as its registers tell. */
bool fs_may_be_returning_from_signal(const struct fs_registers *registers);
/* The start of the trampoline whose code holds `address`, or 0. For 64-bit files whose tables leave it out.
 */
uint64_t fs_signal_return_find(const struct fs_elf *elf, uint64_t address);
/* The rule for all of it. NULL when memory runs out. */
struct fs_rule *fs_signal_return_rule(struct fs_arena *arena);
