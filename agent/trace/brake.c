#include "agent/trace/brake.h"

#include <fcntl.h>

#include "agent/trace/catch_protocol.h"
#include "common/base/procfs.h"

static const int brakes[] = { SIGURG, SIGWINCH };

/* A brake must reach the thread, and must reach no handler if we die. */
uint64_t fs_brake_taken_signals(const struct fs_buffer *status)
{
	/* Only the C library can block its own signals, and does so for a moment, as while it starts a
	 * thread. */
	const uint64_t libc_own = fs_signal_bit(__SIGRTMIN) | fs_signal_bit(__SIGRTMIN + 1);
	uint64_t blocked = fs_proc_status_field(status, "SigBlk", 16);
	return fs_proc_status_field(status, "SigCgt", 16) | ((blocked & libc_own) == libc_own ? 0 : blocked);
}

int fs_brake_choose(int event, int brake, uint64_t taken)
{
	int chosen = 0;
	for (size_t i = 0; !chosen && i < FS_COUNT(brakes); i++)
		chosen = taken & fs_signal_bit(brakes[i]) ? 0 : brakes[i];
	if (chosen == brake)
		return brake;
	/* Never O_ASYNC without our signal: the default, SIGIO, kills. */
	if (chosen && fcntl(event, F_SETSIG, chosen) < 0)
		chosen = 0;
	return fcntl(event, F_SETFL, chosen ? O_ASYNC : 0) == 0 ? chosen : brake;
}

bool fs_brake_is_possible(int signal)
{
	return signal == brakes[0] || signal == brakes[1];
}

bool fs_brake_is_of(int event, const siginfo_t *info)
{
	return fs_brake_is_possible(info->si_signo) && info->si_code == POLL_IN && info->si_fd == event;
}
