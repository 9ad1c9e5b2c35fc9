/* The little that reading malloc's heap needs to know of a thread's registers. */
#pragma once

#include <sys/syscall.h>

#include "agent/target/registers.h"

#define FS_THREAD_POINTER_NAME "fs"

enum {
	FS_LEAF_SCRATCH = 128, /* bytes below the stack pointer that a function may use */
	/* The least that glibc's record of a thread takes, from the thread pointer up. */
	FS_THREAD_RECORD_SIZE = 2304,
};

static inline uint64_t fs_thread_pointer(const struct user_regs_struct *registers)
{
	return registers->fs_base;
}

/* Whether it is in a system call, and in none that malloc makes halfway through a change. */
static inline bool fs_thread_waits(const struct user_regs_struct *registers)
{
	long call = (long)registers->orig_rax;
	return call >= 0 && call != SYS_brk && call != SYS_mmap && call != SYS_munmap && call != SYS_mremap &&
	       call != SYS_mprotect && call != SYS_madvise;
}
