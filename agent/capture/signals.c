#include "agent/capture/signals.h"

bool fs_signal_is_crash(int signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
	       signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS || signal == SIGXCPU ||
	       signal == SIGXFSZ;
}

bool fs_signal_is_fault(const siginfo_t *info)
{
	int signal = info->si_signo;
	return info->si_code > 0 &&
	       (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE);
}

struct fs_capture_signal fs_signal_describe(const siginfo_t *info)
{
	bool has_address = fs_signal_is_fault(info) && info->si_code != SI_KERNEL;
	return (struct fs_capture_signal){ info->si_signo, info->si_code, has_address,
					   has_address ? (uintptr_t)info->si_addr : 0 };
}

bool fs_signal_is_from_outside(const siginfo_t *info, pid_t inner_pid)
{
	bool sent = info->si_code == SI_USER || info->si_code == SI_QUEUE || info->si_code == SI_TKILL;
	return sent && info->si_pid != inner_pid;
}
