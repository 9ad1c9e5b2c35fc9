#include "agent/unwind/signal_return.h"

#include <ucontext.h>

enum {
	RCX = 2
};

/* The instruction leaves the address of the next one in rcx. */
bool fs_may_be_returning_from_signal(const struct fs_registers *registers)
{
	return fs_register_is_known(registers, RCX) &&
	       registers->value[RCX] == registers->value[FS_REGISTER_IP];
}

uint64_t fs_signal_return_find(const struct fs_elf *elf, uint64_t address)
{
	/* mov $SYS_rt_sigreturn, %rax; syscall */
	static const uint8_t trampoline[] = { 0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f, 0x05 };
	uint8_t code[2 * sizeof trampoline - 1];
	uint64_t from = address - (sizeof trampoline - 1);
	const uint8_t *found = fs_elf_read(elf, from, code, sizeof code)
				       ? memmem(code, sizeof code, trampoline, sizeof trampoline)
				       : NULL;
	return found ? from + (uint64_t)(found - code) : 0;
}

/* The handler's return has left the stack pointer at the context that the kernel saved. */
struct fs_rule *fs_signal_return_rule(struct fs_arena *arena)
{
	static const uint8_t places[FS_REGISTER_COUNT] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI,
							   REG_RDI, REG_RBP, REG_RSP, REG_R8,  REG_R9,
							   REG_R10, REG_R11, REG_R12, REG_R13, REG_R14,
							   REG_R15, REG_RIP };
	struct fs_rule *rule =
		fs_arena_alloc(arena, 1, sizeof *rule + FS_REGISTER_COUNT * sizeof *rule->recoveries);
	if (!rule)
		return NULL;
	rule->is_signal_frame = true;
	rule->cfa_register = FS_REGISTER_SP;
	rule->recovery_count = FS_REGISTER_COUNT;
	for (unsigned number = 0; number < FS_REGISTER_COUNT; number++) {
		size_t offset = offsetof(ucontext_t, uc_mcontext.gregs) + places[number] * sizeof(greg_t);
		rule->recoveries[number] =
			(struct fs_recovery){ (uint8_t)number, FS_SAVED_AT_OFFSET, (int32_t)offset, NULL };
	}
	return rule;
}
