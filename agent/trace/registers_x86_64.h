/* The little that the tracer knows of x86-64. */
#pragma once

#include <signal.h>
#include <sys/user.h>

#include "common/base/macros.h"

enum {
	FS_RED_ZONE = 128 /* bytes below the stack pointer that a leaf function may use */
};

static inline uint64_t fs_tracee_sp(const struct user_regs_struct *registers)
{
	return registers->rsp;
}

/* A trap, unlike a fault, leaves the thread behind its instruction: int3 or syscall. False if it was none. */
static inline bool fs_tracee_rewind_trap(struct user_regs_struct *registers, int signal)
{
	unsigned size = signal == SIGTRAP ? 1 : signal == SIGSYS ? 2 : 0;
	registers->rip -= size;
	return size;
}

/* glibc and musl keep a thread's control block at the top of its stack. */
static inline uint64_t fs_tracee_thread_pointer(const struct user_regs_struct *registers)
{
	return registers->fs_base;
}
