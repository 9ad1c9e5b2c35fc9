/* Tells what reaches it: signals, and interrupted waits. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target.h"

static volatile sig_atomic_t counts[NSIG];

static void count_signal(int number)
{
	counts[number]++;
}

static void *fork_for_ever(void *unused)
{
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	for (;;) {
		if (fork() == 0)
			_exit(0);
		wait(NULL);
		usleep(1000);
	}
	return unused;
}

/* Answers each line that names a signal with how often it has come. With an argument it also forks all the
 * time. */
static void count(char **arguments)
{
	const int counted[] = { SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGRTMIN };
	for (size_t i = 0; i < sizeof counted / sizeof *counted; i++)
		signal(counted[i], count_signal);
	pthread_t thread;
	if (arguments[0])
		pthread_create(&thread, NULL, fork_for_ever, NULL);
	printf("%d\n", getpid());
	fflush(stdout);
	for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout))
		printf("%d\n", counts[strtoul(line, NULL, 10) % NSIG]);
}

/* Works and waits in turn until a line comes, and then says how many waits were interrupted. */
static void waits(char **arguments __attribute__((unused)))
{
	int set = epoll_create1(0);
	long interrupted = 0;
	say("ready");
	for (struct pollfd input = { .events = POLLIN }; !input.revents;) {
		struct epoll_event event;
		SPIN(500000);
		interrupted += epoll_wait(set, &event, 1, 1) < 0 && errno == EINTR;
		interrupted += poll(&input, 1, 1) < 0 && errno == EINTR;
		interrupted += usleep(100) < 0 && errno == EINTR;
	}
	printf("%ld\n", interrupted);
}

int main(int argc __attribute__((unused)), char **argv)
{
	static const struct mode modes[] = { { "count", count }, { "waits", waits }, { 0 } };
	return run_mode(modes, argv);
}
