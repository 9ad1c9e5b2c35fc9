/* The little that the tracer knows of x86-64. */
#pragma once

#include <sys/user.h>

#include "common/base/macros.h"

enum {
	FS_RED_ZONE = 128 /* bytes below the stack pointer that a leaf function may use */
};

static inline uint64_t fs_tracee_sp(const struct user_regs_struct *registers)
{
	return registers->rsp;
}

static inline uint64_t fs_tracee_ip(const struct user_regs_struct *registers)
{
	return registers->rip;
}

/* glibc and musl keep a thread's control block at the top of its stack. */
static inline uint64_t fs_tracee_thread_pointer(const struct user_regs_struct *registers)
{
	return registers->fs_base;
}
