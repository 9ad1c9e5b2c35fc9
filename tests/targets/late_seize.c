/* Preloaded, it holds up each PTRACE_SEIZE as the loss of the CPU would: signals wait, and arrive as one. */
#include <dlfcn.h>
#include <linux/ptrace.h>
#include <signal.h>
#include <unistd.h>

long ptrace(int request, pid_t pid, void *address, void *data);

long ptrace(int request, pid_t pid, void *address, void *data)
{
	__typeof__(ptrace) *real = dlsym(RTLD_NEXT, "ptrace");
	if (request == PTRACE_SEIZE) {
		sigset_t all, before;
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &before);
		usleep(27000);
		pthread_sigmask(SIG_SETMASK, &before, NULL);
	}
	return real(request, pid, address, data);
}
