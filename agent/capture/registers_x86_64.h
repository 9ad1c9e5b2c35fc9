/* The little that copying a process needs to know of x86-64. */
#pragma once

#include <signal.h>
#include <sys/user.h>

#include "agent/target/registers.h"

enum {
	FS_RED_ZONE = 128 /* bytes below the stack pointer that a leaf function may use */
};

static inline uint64_t fs_held_sp(const struct user_regs_struct *registers)
{
	return registers->rsp;
}

static inline bool fs_held_is_32_bit(const struct user_regs_struct *registers)
{
	return fs_registers_from_ptrace(registers).is_32_bit;
}

/* Replaces the general registers. */
static inline void fs_held_set_registers(struct user_regs_struct *held, const struct fs_registers *registers)
{
	unsigned long long *places[FS_REGISTER_COUNT] = { &held->rax, &held->rdx, &held->rcx, &held->rbx,
							  &held->rsi, &held->rdi, &held->rbp, &held->rsp,
							  &held->r8,  &held->r9,  &held->r10, &held->r11,
							  &held->r12, &held->r13, &held->r14, &held->r15,
							  &held->rip };
	for (size_t i = 0; i < FS_REGISTER_COUNT; i++)
		*places[i] = registers->value[i];
	held->cs = registers->is_32_bit ? 0x23 : 0x33;
}

/* A trap, unlike a fault, leaves the thread behind its instruction: int3 or syscall. False if it was none. */
static inline bool fs_held_rewind_trap(struct user_regs_struct *registers, int signal)
{
	unsigned size = signal == SIGTRAP ? 1 : signal == SIGSYS ? 2 : 0;
	registers->rip -= size;
	return size;
}

/* glibc and musl keep a thread's control block at the top of its stack, and its variables just below. */
static inline uint64_t fs_held_thread_pointer(const struct user_regs_struct *registers)
{
	return fs_held_is_32_bit(registers) ? registers->gs_base : registers->fs_base;
}
