/*
 * interrupter TID COUNT: stops a thread and lets it go at once, COUNT times and 20 ms apart. No tool that
 * uses ptrace can pause it for less.
 */
#include <sched.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	pid_t tid = (pid_t)strtol(argv[1], NULL, 10);
	for (long left = strtol(argv[2], NULL, 10); left > 0; left--) {
		usleep(20000);
		if (ptrace(PTRACE_SEIZE, tid, 0, 0) < 0 || ptrace(PTRACE_INTERRUPT, tid, 0, 0) < 0)
			return 1;
		while (waitpid(tid, NULL, WNOHANG | __WALL) == 0)
			sched_yield();
		if (ptrace(PTRACE_DETACH, tid, 0, 0) < 0)
			return 1;
	}
	return 0;
}
