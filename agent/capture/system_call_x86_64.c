#include <errno.h>
#include <linux/net.h>
#include <string.h>
#include <sys/syscall.h>

#include "agent/capture/registers_x86_64.h"
#include "agent/capture/system_call.h"

enum {
	/* The kernel's own results, which only a tracer sees. */
	ERESTARTSYS = 512,
	ERESTARTNOHAND = 514,
	ERESTART_RESTARTBLOCK = 516,

	WAIT_FOR_ALL = 0x100, /* MSG_WAITALL, whose header clashes with linux/net.h */
	NONE = -2,
	EXIT_32 = 1,
	EXIT_GROUP_32 = 252,
	SOCKETCALL_32 = 102,
	IPC_32 = 117,
	CODE_SEGMENT_32_BIT = 0x23,
	CODE_SEGMENT_64_BIT = 0x33,
};

enum transfer {
	ALL_OR_NOTHING,
	IN_PARTS,
	IN_PARTS_IF_FLAG_2, /* that argument has MSG_WAITALL */
	IN_PARTS_IF_FLAG_3,
};

/* Those that fail with EINTR after a stop, some only on a socket with a timeout. They have done nothing then.
 */
static const struct wait {
	int number, number_32;
	enum transfer transfer;
} waits[] = {
	{ SYS_epoll_wait, 256, ALL_OR_NOTHING },
	{ SYS_epoll_pwait, 319, ALL_OR_NOTHING },
	{ SYS_epoll_pwait2, 441, ALL_OR_NOTHING },
	{ SYS_rt_sigtimedwait, 177, ALL_OR_NOTHING },
	{ NONE, 421, ALL_OR_NOTHING }, /* rt_sigtimedwait_time64 */
	{ SYS_semop, IPC_32, ALL_OR_NOTHING },
	{ SYS_semtimedop, 420, ALL_OR_NOTHING },
	{ SYS_io_getevents, 247, ALL_OR_NOTHING },
	{ SYS_io_uring_enter, 426, ALL_OR_NOTHING },
	{ SYS_accept, SOCKETCALL_32, ALL_OR_NOTHING },
	{ SYS_accept4, 364, ALL_OR_NOTHING },
	{ SYS_connect, 362, ALL_OR_NOTHING },
	{ SYS_read, 3, ALL_OR_NOTHING },
	{ SYS_readv, 145, ALL_OR_NOTHING },
	{ SYS_preadv2, 378, ALL_OR_NOTHING },
	{ SYS_recvfrom, 371, IN_PARTS_IF_FLAG_3 },
	{ SYS_recvmsg, 372, IN_PARTS_IF_FLAG_2 },
	{ SYS_recvmmsg, 337, IN_PARTS },
	{ NONE, 417, IN_PARTS }, /* recvmmsg_time64 */
	{ SYS_write, 4, IN_PARTS },
	{ SYS_writev, 146, IN_PARTS },
	{ SYS_pwritev2, 379, IN_PARTS },
	{ SYS_sendto, 369, IN_PARTS },
	{ SYS_sendmsg, 370, IN_PARTS },
	{ SYS_sendmmsg, 345, IN_PARTS },
	{ SYS_sendfile, 187, IN_PARTS },
	{ NONE, 239, IN_PARTS }, /* sendfile64 */
	{ SYS_splice, 313, IN_PARTS },
};

static const struct wait *find_wait(long number, bool is_32_bit)
{
	for (size_t i = 0; i < FS_COUNT(waits); i++)
		if (number == (is_32_bit ? waits[i].number_32 : waits[i].number))
			return &waits[i];
	return NULL;
}

static long result_of(const struct user_regs_struct *registers)
{
	return fs_held_is_32_bit(registers) ? (int32_t)registers->rax : (long)registers->rax;
}

static struct fs_system_call call_of(const struct user_regs_struct *r)
{
	long number = (int32_t)r->orig_rax;
	if (!fs_held_is_32_bit(r))
		return (struct fs_system_call){ number, { r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9 } };
	return (struct fs_system_call){ number,
					{ (uint32_t)r->rbx, (uint32_t)r->rcx, (uint32_t)r->rdx,
					  (uint32_t)r->rsi, (uint32_t)r->rdi, (uint32_t)r->rbp } };
}

struct fs_system_call fs_system_call_interrupted(const struct user_regs_struct *registers)
{
	long result = result_of(registers);
	struct fs_system_call call = call_of(registers);
	bool interrupted = result == -EINTR || (result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK);
	return call.number >= 0 && interrupted ? call : (struct fs_system_call){ .number = -1 };
}

bool fs_system_call_is_in_any(const struct user_regs_struct *registers)
{
	return call_of(registers).number >= 0;
}

bool fs_system_call_is_in(const struct user_regs_struct *registers, const struct fs_system_call *call)
{
	struct fs_system_call present = call_of(registers);
	return present.number == call->number &&
	       memcmp(present.arguments, call->arguments, sizeof call->arguments) == 0;
}

struct user_regs_struct fs_system_call_registers(const struct fs_system_call *call, uint64_t sp, uint64_t ip,
						 bool is_32_bit)
{
	const uint64_t *a = call->arguments;
	struct user_regs_struct r =
		is_32_bit ? (struct user_regs_struct){ .rbx = a[0],
						       .rcx = a[1],
						       .rdx = a[2],
						       .rsi = a[3],
						       .rdi = a[4],
						       .rbp = a[5] }
			  : (struct user_regs_struct){
				    .rdi = a[0], .rsi = a[1], .rdx = a[2], .r10 = a[3], .r8 = a[4], .r9 = a[5]
			    };
	r.orig_rax = (uint64_t)call->number;
	r.rax = (uint64_t)-ERESTARTNOHAND;
	r.rsp = sp;
	r.rip = ip;
	r.cs = is_32_bit ? CODE_SEGMENT_32_BIT : CODE_SEGMENT_64_BIT;
	return r;
}

uint32_t fs_system_call_known_registers(const struct user_regs_struct *registers)
{
	/* DWARF's numbers: rdx, rsi, rdi and r8 to r10; edx, ecx, ebx, esi, edi and ebp. */
	uint32_t arguments = fs_held_is_32_bit(registers) ? 0x7e : 0x732;
	return 1U << FS_REGISTER_SP | 1U << FS_REGISTER_IP |
	       ((int32_t)registers->orig_rax < 0 ? 0 : arguments);
}

bool fs_system_call_restart(struct user_regs_struct *registers)
{
	if (result_of(registers) != -EINTR ||
	    !find_wait((int32_t)registers->orig_rax, fs_held_is_32_bit(registers)))
		return false;
	registers->rax = (uint64_t)-ERESTARTNOHAND;
	return true;
}

bool fs_system_call_may_return_short(const struct fs_system_call *call, bool is_32_bit)
{
	if (is_32_bit && call->number == SOCKETCALL_32) /* its flags are in memory */
		return call->arguments[0] != SYS_ACCEPT && call->arguments[0] != SYS_ACCEPT4 &&
		       call->arguments[0] != SYS_CONNECT;
	const struct wait *wait = find_wait(call->number, is_32_bit);
	if (!wait || wait->transfer == ALL_OR_NOTHING)
		return false;
	return wait->transfer == IN_PARTS ||
	       (call->arguments[wait->transfer == IN_PARTS_IF_FLAG_2 ? 2 : 3] & WAIT_FOR_ALL);
}

bool fs_system_call_ends_process(const struct user_regs_struct *registers, int status)
{
	return fs_held_is_32_bit(registers)
		       ? registers->orig_rax == EXIT_GROUP_32 && (uint8_t)registers->rbx == status
		       : registers->orig_rax == SYS_exit_group && (uint8_t)registers->rdi == status;
}

bool fs_system_call_ends_thread(const struct user_regs_struct *registers)
{
	return registers->orig_rax == (fs_held_is_32_bit(registers) ? EXIT_32 : SYS_exit);
}
