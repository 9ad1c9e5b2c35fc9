#include <errno.h>
#include <sys/signalfd.h>

#include "cli/inspect/inspect.h"

struct fs_error *fs_interrupt_init(struct fs_interrupt *interrupt)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	interrupt->fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (interrupt->fd < 0)
		return fs_error_os(errno, "watch for signals");
	pthread_sigmask(SIG_BLOCK, &signals, &interrupt->mask_before);
	return NULL;
}

struct fs_error *fs_interrupt_take(struct fs_interrupt *interrupt, struct fs_listener *listener)
{
	struct signalfd_siginfo info;
	if (read(interrupt->fd, &info, sizeof info) < 0)
		return NULL;
	/* timeout(1) signals us and then our group: only the keyboard says it twice on purpose. */
	if (listener->interrupted && info.ssi_code == SI_KERNEL)
		return fs_error_new(FS_UNAVAILABLE, "interrupted again, before the report had arrived");
	listener->interrupted = true;
	return NULL;
}

void fs_interrupt_fini(struct fs_interrupt *interrupt)
{
	if (interrupt->fd < 0)
		return;
	/* One that came as the inspection ended must not cost its report. */
	for (struct signalfd_siginfo info; read(interrupt->fd, &info, sizeof info) > 0;)
		continue;
	fs_cleanup_fd(&interrupt->fd);
	pthread_sigmask(SIG_SETMASK, &interrupt->mask_before, NULL);
}
