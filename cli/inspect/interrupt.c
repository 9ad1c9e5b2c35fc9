#include "cli/inspect/interrupt.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

static atomic_bool interrupted;
static int wake = -1;

static void on_signal(int number, siginfo_t *info, void *context FS_UNUSED)
{
	int saved = errno;
	/* timeout(1) signals us and then our group: only the keyboard says it twice on purpose. */
	if (atomic_exchange(&interrupted, true) && info->si_code == SI_KERNEL) {
		signal(number, SIG_DFL);
		raise(number);
	}
	eventfd_write(wake, 1);
	errno = saved;
}

struct fs_error *fs_interrupt_catch(void)
{
	if (wake < 0 && (wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
		return fs_error_os(errno, "create an eventfd");
	struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART };
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	return NULL;
}

bool fs_interrupted(void)
{
	return interrupted;
}

int fs_interrupt_fd(void)
{
	return wake;
}
