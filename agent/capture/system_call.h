/* The system call that a thread waits in, and what a stop would do to it. */
#pragma once

#include <sys/user.h>

#include "common/base/macros.h"

enum {
	FS_SYSTEM_CALL_ARGUMENTS = 6
};

struct fs_system_call {
	long number; /* as code of the process's width numbers it; -1 if there is no call */
	uint64_t arguments[FS_SYSTEM_CALL_ARGUMENTS];
};

/* The call that a stop has interrupted. One that had finished counts as none. */
struct fs_system_call fs_system_call_interrupted(const struct user_regs_struct *registers);
/* Whether the thread was stopped in any call, finished or not, rather than in its own code. */
bool fs_system_call_is_in_any(const struct user_regs_struct *registers);
/* Whether the thread has yet to return from `call`, finished or not. */
bool fs_system_call_is_in(const struct user_regs_struct *registers, const struct fs_system_call *call);
/* The registers of a thread that waits in `call`, as far as these tell them. */
struct user_regs_struct fs_system_call_registers(const struct fs_system_call *call, uint64_t sp, uint64_t ip,
						 bool is_32_bit);
/* Which of those are true, as `known` of struct fs_registers. */
uint32_t fs_system_call_known_registers(const struct user_regs_struct *registers);
/*
 * If the call is about to fail with EINTR, and can as well be made again, changes the registers so that the
 * kernel does that unless a signal handler runs. False if it changed nothing.
 */
bool fs_system_call_restart(struct user_regs_struct *registers);
/* Whether the call may have moved a part of its data, so that a stop would make it return that count. */
bool fs_system_call_may_return_short(const struct fs_system_call *call, bool is_32_bit);
/* For a thread at its exit: whether it is there by its own call to end the process with that status, */
bool fs_system_call_ends_process(const struct user_regs_struct *registers, int status);
/* or to end only itself. */
bool fs_system_call_ends_thread(const struct user_regs_struct *registers);
