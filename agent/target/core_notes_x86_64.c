/* The layouts of the notes, for 64-bit and for 32-bit processes. */
#include <asm/ldt.h>
#include <elf.h>
#include <stdio.h>
#include <sys/procfs.h>

#include "agent/target/core_notes.h"

enum {
	CODE_SEGMENT_32_BIT = 0x23,
	NAME_SIZE = 16,
	NAME_OFFSET_32 = 28,
	PID_OFFSET_32 = 12,
};

struct status_32 {
	uint32_t signal[4], pending, blocked, tid, relatives[3], times[8];
	uint32_t bx, cx, dx, si, di, bp, ax, ds, es, fs, gs, original_ax, ip, cs, flags, sp, ss;
};

static bool read_thread(bool is_32_bit, const struct fs_region *body, struct fs_core_thread *ret,
			uint64_t *ret_blocked)
{
	struct elf_prstatus wide;
	struct status_32 narrow;
	if (!is_32_bit && fs_region_read(body, 0, &wide, sizeof wide)) {
		ret->tid = wide.pr_pid;
		*ret_blocked = wide.pr_sighold;
		memcpy(&ret->registers, wide.pr_reg, sizeof ret->registers);
		return true;
	}
	if (!is_32_bit || !fs_region_read(body, 0, &narrow, sizeof narrow))
		return false;
	ret->tid = (pid_t)narrow.tid;
	*ret_blocked = narrow.blocked;
	ret->registers = (struct user_regs_struct){ .rax = narrow.ax,
						    .rbx = narrow.bx,
						    .rcx = narrow.cx,
						    .rdx = narrow.dx,
						    .rsi = narrow.si,
						    .rdi = narrow.di,
						    .rbp = narrow.bp,
						    .rsp = narrow.sp,
						    .rip = narrow.ip,
						    .orig_rax = (uint64_t)(int32_t)narrow.original_ax,
						    .eflags = narrow.flags,
						    .gs = narrow.gs,
						    .cs = CODE_SEGMENT_32_BIT };
	return true;
}

/* 32-bit code finds its thread's control block through the segment that gs selects. */
static void take_segments(struct fs_core_thread *thread, const struct fs_region *body)
{
	struct user_desc segment;
	for (size_t at = 0; fs_region_read(body, at, &segment, sizeof segment); at += sizeof segment)
		if (segment.entry_number == (thread->registers.gs & 0xffff) >> 3)
			thread->registers.gs_base = segment.base_addr;
}

/* Three integers, and then either the fault's address or the sender's PID. */
static void take_signal(struct fs_core_notes *notes, const struct fs_region *body)
{
	uint32_t narrow[4];
	if (!notes->is_32_bit)
		fs_region_read(body, 0, &notes->signal, sizeof notes->signal);
	else if (fs_region_read(body, 0, narrow, sizeof narrow))
		notes->signal = (siginfo_t){ .si_signo = (int)narrow[0],
					     .si_code = (int)narrow[2],
					     .si_addr = (void *)(uintptr_t)narrow[3] };
}

static void take_process(struct fs_core_notes *notes, const struct fs_region *body)
{
	fs_region_read(body, notes->is_32_bit ? NAME_OFFSET_32 : offsetof(struct elf_prpsinfo, pr_fname),
		       notes->name, NAME_SIZE);
	fs_region_read(body, notes->is_32_bit ? PID_OFFSET_32 : offsetof(struct elf_prpsinfo, pr_pid),
		       &notes->pid, sizeof notes->pid);
}

/* The note is what fxsave writes. */
static void take_vectors(struct fs_core_thread *thread, bool is_32_bit, const struct fs_region *body)
{
	if (body->size >= sizeof(struct user_fpregs_struct))
		thread->vectors =
			(struct fs_region){ 0, body->data + offsetof(struct user_fpregs_struct, xmm_space),
					    (is_32_bit ? 8 : 16) * 16 };
}

bool fs_core_is_native(unsigned machine, bool is_32_bit)
{
	return machine == (is_32_bit ? EM_386 : EM_X86_64);
}

bool fs_core_notes_take(struct fs_core_notes *notes, uint32_t type, const struct fs_region *body)
{
	struct fs_core_thread thread = { 0 };
	struct fs_core_thread *last = NULL;
	uint64_t blocked = 0;
	if (type == NT_PRSTATUS && read_thread(notes->is_32_bit, body, &thread, &blocked)) {
		notes->blocked_signals = notes->threads.count ? notes->blocked_signals : blocked;
		return fs_array_push(&notes->threads, thread);
	}
	if (notes->threads.count)
		last = &notes->threads.items[notes->threads.count - 1];
	if (type == NT_386_TLS && last)
		take_segments(last, body);
	else if (type == (notes->is_32_bit ? NT_PRXFPREG : NT_FPREGSET) && last)
		take_vectors(last, notes->is_32_bit, body);
	else if (type == NT_SIGINFO && !notes->signal.si_signo) /* gcore writes one for each thread */
		take_signal(notes, body);
	else if (type == NT_PRPSINFO)
		take_process(notes, body);
	return true;
}
