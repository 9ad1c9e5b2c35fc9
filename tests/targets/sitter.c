/* Sits for snapshots. Each mode prints a line when its threads are in place. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "target.h"

enum {
	NAP_MILLISECONDS = 20,
	BLOCK_BYTES = 1 << 20,
};

static volatile int one = 1;
static atomic_int ready, started;

struct job {
	const char *name;
	void (*run)(void);
};

static void *run_job(void *argument)
{
	const struct job *job = argument;
	pthread_setname_np(pthread_self(), job->name);
	ready++;
	job->run();
	return NULL;
}

static void start(const struct job *job)
{
	pthread_t thread;
	pthread_create(&thread, NULL, run_job, (void *)job);
	for (started++; ready < started;)
		sched_yield();
}

#define START(name, run)                                                                                     \
	do {                                                                                                 \
		static const struct job job = { name, run };                                                 \
		start(&job);                                                                                 \
	} while (0)

static long long time_by(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static long long now(void)
{
	return time_by(CLOCK_MONOTONIC);
}

KEEP static void first_half(void)
{
	SPIN(100000);
}

KEEP static void second_half(void)
{
	SPIN(100000);
}

KEEP static void heavy_work(void)
{
	while (one) {
		first_half();
		second_half();
	}
}

KEEP static void light_work(void)
{
	setpriority(PRIO_PROCESS, (id_t)gettid(), 15);
	while (one)
		SPIN(100000);
}

KEEP static void kernel_work(void)
{
	static char block[BLOCK_BYTES];
	for (int zeros = open("/dev/zero", O_RDONLY); read(zeros, block, sizeof block) > 0;)
		;
}

KEEP static void doze(void)
{
	while (one)
		pause();
}

/* Exits with the status that the test sends. */
static void sit(void)
{
	char line[16];
	say("ready");
	exit(fgets(line, sizeof line, stdin) ? (int)strtol(line, NULL, 10) : 0);
}

static void keep_to_one_cpu(void)
{
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof cpus, &cpus);
}

/* Both workers always want the one CPU that they share, and the light one gets little of it. */
KEEP static void uneven(char **arguments __attribute__((unused)))
{
	keep_to_one_cpu();
	START("a) b (\n\033\xff", doze);
	START("light", light_work);
	START("heavy", heavy_work);
	sit();
}

KEEP static void nap_between_work(void)
{
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	for (; one; usleep(100))
		SPIN(3000000);
}

/* Each time that one wakes, it queues behind the other for the CPU that they share. */
KEEP static void queued(char **arguments __attribute__((unused)))
{
	keep_to_one_cpu();
	START("napper", nap_between_work);
	START("heavy", heavy_work);
	sit();
}

KEEP static void busy(char **arguments __attribute__((unused)))
{
	START("dozer", doze);
	START("heavy", heavy_work);
	sit();
}

KEEP static void kernel(char **arguments __attribute__((unused)))
{
	START("kernel", kernel_work);
	sit();
}

/* Its first thread exits. */
KEEP static void headless(char **arguments __attribute__((unused)))
{
	START("heavy", heavy_work);
	START("sitter", sit);
	pthread_exit(NULL);
}

/* For each line it works a little, or runs the arguments. */
KEEP static void on_demand(char **arguments)
{
	for (say("ready"); getchar() != EOF; say("done")) {
		if (arguments[0])
			execv(arguments[0], arguments);
		SPIN(10000000);
	}
}

static void *short_life(void *unused)
{
	SPIN(20000);
	return unused;
}

KEEP static void breed(void)
{
	for (pthread_t thread; pthread_create(&thread, NULL, short_life, NULL) == 0;)
		pthread_join(thread, NULL);
}

KEEP static void churn(char **arguments __attribute__((unused)))
{
	for (int i = 0; i < 4; i++)
		START("breeder", breed);
	sit();
}

/* The parent of a vfork is in state D until the child ends, which it does when the test sends a byte. */
KEEP static void stuck(char **arguments __attribute__((unused)))
{
	START("heavy", heavy_work);
	say("ready");
	char byte;
	// NOLINTBEGIN(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork)
	if (vfork() == 0)
		_exit(read(STDIN_FILENO, &byte, 1) != 1);
	// NOLINTEND(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork)
	sit();
}

KEEP static void descend(long depth) // NOLINT(misc-no-recursion)
{
	if (depth)
		descend(depth - 1);
	else
		say("ready");
	heavy_work();
}

KEEP static void deep(char **arguments)
{
	descend(strtol(arguments[0], NULL, 10));
}

/* Each waits for a timeout, again and again. Anything else that ends the wait is a disturbance. */
static atomic_long disturbances, signals, timeouts[5];
static int nap = NAP_MILLISECONDS;

static void count_wait(int which, long long since, int timed_out)
{
	/* A socket's timeout is counted in ticks. */
	disturbances += !timed_out || now() - since < (nap - 10) * 1000000LL;
	timeouts[which]++;
}

KEEP static void in_poll(void)
{
	for (long long since = now(); one; since = now())
		count_wait(0, since, poll(NULL, 0, nap) == 0);
}

KEEP static void in_epoll_wait(void)
{
	struct epoll_event event;
	int epoll = epoll_create1(0);
	for (long long since = now(); one; since = now())
		count_wait(1, since, epoll_wait(epoll, &event, 1, nap) == 0);
}

KEEP static void in_nanosleep(void)
{
	for (long long since = now(); one; since = now())
		count_wait(2, since,
			   nanosleep(&(struct timespec){ nap / 1000, nap % 1000 * 1000000L }, NULL) == 0);
}

KEEP static void in_socket_read(void)
{
	int ends[2];
	char byte;
	struct timeval timeout = { nap / 1000, nap % 1000 * 1000L };
	socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
	setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
	/* The timeout starts from the last tick, which lags when a virtual CPU stalls. */
	for (long long since = time_by(CLOCK_MONOTONIC_COARSE); one; since = time_by(CLOCK_MONOTONIC_COARSE))
		count_wait(3, since, recv(ends[0], &byte, 1, 0) < 0 && errno == EAGAIN);
}

KEEP static void in_sigtimedwait(void)
{
	sigset_t none;
	sigemptyset(&none);
	for (long long since = now(); one; since = now())
		count_wait(4, since,
			   sigtimedwait(&none, NULL,
					&(struct timespec){ nap / 1000, nap % 1000 * 1000000L }) < 0 &&
				   errno == EAGAIN);
}

static void on_signal(int number __attribute__((unused)))
{
	signals++;
}

static void block_signal(int how)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	pthread_sigmask(how, &set, NULL);
}

KEEP static void take_signals(void)
{
	block_signal(SIG_UNBLOCK);
	while (one)
		sched_yield();
}

/* waits MILLISECONDS [busy]: answers each line with its disturbances, SIGRTMINs and fewest timeouts. */
KEEP static void waits(char **arguments)
{
	nap = (int)strtol(arguments[0], NULL, 10);
	signal(SIGRTMIN, on_signal);
	block_signal(SIG_BLOCK);
	START("poll", in_poll);
	START("epoll_wait", in_epoll_wait);
	START("nanosleep", in_nanosleep);
	START("socket_read", in_socket_read);
	START("sigtimedwait", in_sigtimedwait);
	if (arguments[1])
		START("busy", take_signals);
	for (say("ready"); getchar() != EOF; fflush(stdout)) {
		long fewest = timeouts[0];
		for (size_t i = 1; i < sizeof timeouts / sizeof *timeouts; i++)
			fewest = timeouts[i] < fewest ? timeouts[i] : fewest;
		printf("%ld %ld %ld\n", (long)disturbances, (long)signals, fewest);
	}
}

/* One write that is larger than the pipe. Exits with 0 if it was written whole. */
KEEP static void long_write(char **arguments __attribute__((unused)))
{
	static char block[BLOCK_BYTES];
	say("ready");
	exit(write(STDOUT_FILENO, block, sizeof block) != sizeof block);
}

int main(int argc __attribute__((unused)), char **argv)
{
	static const struct mode modes[] = {
		{ "uneven", uneven }, { "queued", queued },	    { "busy", busy },
		{ "kernel", kernel }, { "headless", headless },	    { "on_demand", on_demand },
		{ "churn", churn },   { "stuck", stuck },	    { "deep", deep },
		{ "waits", waits },   { "long_write", long_write }, { 0 },
	};
	return run_mode(modes, argv);
}
