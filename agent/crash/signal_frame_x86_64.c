#include "agent/crash/signal_frame.h"

#include <signal.h>
#include <ucontext.h>

enum {
	DIVIDE_ERROR = 0,
	PAGE_FAULT = 14,
	CODE_SEGMENT_32_BIT = 0x23,
};

struct saved {
	struct user_regs_struct registers;
	uint64_t trap, address; /* of the thread's last fault, however long ago that was; 0 if it had none */
	uint64_t blocked;	/* signals, before the handler ran */
	int signal;		/* the handler's, where the frame tells; else 0 */
};

static bool read_64(const struct fs_memory *memory, uint64_t sp, struct saved *ret)
{
	struct {
		uint64_t flags, link, stack[3];
		mcontext_t machine;
		uint64_t blocked;
		siginfo_t info; /* written only for a handler that asks for it */
	} frame;
	if (!fs_memory_read(memory, sp, &frame, sizeof frame))
		return false;
	const uint64_t *values = (const uint64_t *)frame.machine.gregs;
	uint64_t address = (uintptr_t)frame.info.si_addr;
	bool has_info = frame.info.si_code > 0 && (address == values[REG_CR2] || address == values[REG_RIP]);
	*ret = (struct saved){
		.registers = { .rax = values[REG_RAX],
			       .rbx = values[REG_RBX],
			       .rcx = values[REG_RCX],
			       .rdx = values[REG_RDX],
			       .rsi = values[REG_RSI],
			       .rdi = values[REG_RDI],
			       .rbp = values[REG_RBP],
			       .rsp = values[REG_RSP],
			       .r8 = values[REG_R8],
			       .r9 = values[REG_R9],
			       .r10 = values[REG_R10],
			       .r11 = values[REG_R11],
			       .r12 = values[REG_R12],
			       .r13 = values[REG_R13],
			       .r14 = values[REG_R14],
			       .r15 = values[REG_R15],
			       .rip = values[REG_RIP],
			       .eflags = values[REG_EFL] },
		.trap = values[REG_TRAPNO],
		.address = values[REG_CR2],
		.blocked = frame.blocked,
		.signal = has_info ? frame.info.si_signo : 0,
	};
	return true;
}

/* The signal's number comes first. Then come the registers, or pointers to a siginfo_t and to their context.
 */
static bool read_32(const struct fs_memory *memory, uint64_t sp, struct saved *ret)
{
	struct {
		uint32_t gs, fs, es, ds, di, si, bp, sp, bx, dx, cx, ax, trap, error, ip, cs, flags, sp_again,
			ss, floats, blocked, address;
	} frame;
	uint64_t context = sp + 12 + sizeof(siginfo_t);
	bool has_context = fs_memory_word(memory, sp + 8, 4) == context;
	if (!fs_memory_read(memory, has_context ? context + 20 : sp + 4, &frame, sizeof frame))
		return false;
	*ret = (struct saved){
		.registers = { .rax = frame.ax,
			       .rbx = frame.bx,
			       .rcx = frame.cx,
			       .rdx = frame.dx,
			       .rsi = frame.si,
			       .rdi = frame.di,
			       .rbp = frame.bp,
			       .rsp = frame.sp,
			       .rip = frame.ip,
			       .eflags = frame.flags,
			       .cs = CODE_SEGMENT_32_BIT },
		.trap = frame.trap,
		.address = frame.address,
		.blocked = frame.blocked,
		.signal = (int)fs_memory_word(memory, sp, 4),
	};
	return true;
}

static int signal_of_trap(uint64_t trap)
{
	static const int signals[] = { [DIVIDE_ERROR] = SIGFPE, [6] = SIGILL,  [12] = SIGBUS, [13] = SIGSEGV,
				       [PAGE_FAULT] = SIGSEGV,	[16] = SIGFPE, [17] = SIGBUS, [19] = SIGFPE };
	return trap < FS_COUNT(signals) ? signals[trap] : 0;
}

/*
 * The trap and the siginfo may be those of an older fault, so something else must name the handler's signal.
 * The kernel blocks that one while the handler runs, with any others that the program asked for.
 */
static bool confirms(const struct saved *saved, const struct fs_capture_process *process, int signal)
{
	uint64_t newly_blocked = process->blocked_signals & ~saved->blocked, bit = UINT64_C(1)
										   << (signal - 1);
	bool raised_again = process->signal.number == signal; /* and so unblocked */
	if (newly_blocked && !(newly_blocked & bit) && !raised_again)
		return false;
	return raised_again || saved->signal == signal || newly_blocked == bit;
}

bool fs_signal_frame_fault(const struct fs_memory *memory, const struct fs_capture_process *process,
			   bool is_32_bit, uint64_t sp, uint64_t ip, struct fs_capture_fault *ret)
{
	struct saved saved;
	if (!(is_32_bit ? read_32 : read_64)(memory, sp, &saved) || saved.registers.rip != ip)
		return false;
	bool is_page_fault = saved.trap == PAGE_FAULT;
	bool past_file = is_page_fault && (saved.signal == SIGBUS || process->signal.number == SIGBUS);
	int signal = past_file ? SIGBUS : signal_of_trap(saved.trap);
	if (!signal || !(is_32_bit ? saved.signal == signal : confirms(&saved, process, signal)))
		return false;
	*ret = (struct fs_capture_fault){ { .number = signal,
					    .has_fault_address = is_page_fault,
					    .fault_address = is_page_fault ? saved.address : 0 },
					  saved.registers };
	return true;
}
