/*
 * threads|overflow COUNT [wait]: a child dies among COUNT threads, or of a recursion COUNT frames deep.
 * Prints the nanoseconds from just before the fault until the parent hears of the death. With "wait" the
 * child instead prints its PID and stays in its handler, for a debugger to look at.
 */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "target.h"

enum {
	FRAME_BYTES = 80 /* of descend, with its return address and a saved register */
};

static volatile int one = 1, *volatile nowhere;
static volatile long *fault_time; /* shared with the parent */
static const char *last_frames;
static pthread_barrier_t all_started;

static long now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

// NOLINTBEGIN(misc-no-recursion)
KEEP static void idle(int depth)
{
	if (depth)
		idle(depth - 1);
	pthread_barrier_wait(&all_started);
	while (one)
		pause();
}

KEEP static void descend(void)
{
	volatile char frame[FRAME_BYTES - 32];
	frame[0] = 0;
	if ((const char *)frame < last_frames && !*fault_time)
		*fault_time = now();
	if (one)
		descend();
	frame[1] = frame[0];
}
// NOLINTEND(misc-no-recursion)

static void *idle_thread(void *unused)
{
	idle(10);
	return unused;
}

static void stay(int number __attribute__((unused)))
{
	dprintf(STDOUT_FILENO, "%d\n", getpid());
	while (one)
		pause();
}

static void *overflow_thread(void *size)
{
	static char handler_stack[65536];
	sigaltstack(&(stack_t){ .ss_sp = handler_stack, .ss_size = sizeof handler_stack }, NULL);
	last_frames = (const char *)__builtin_frame_address(0) - (long)size + 16384;
	usleep(50000);
	descend();
	return NULL;
}

KEEP static void threads(char **arguments)
{
	unsigned count = (unsigned)strtoul(arguments[0], NULL, 10);
	pthread_t thread;
	pthread_barrier_init(&all_started, NULL, count);
	for (unsigned i = 1; i < count; i++)
		pthread_create(&thread, NULL, idle_thread, NULL);
	pthread_barrier_wait(&all_started);
	usleep(50000);
	*fault_time = now();
	*nowhere = 1;
}

KEEP static void overflow(char **arguments)
{
	long size = strtol(arguments[0], NULL, 10) * FRAME_BYTES + 8192;
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, (size_t)size);
	pthread_create(&thread, &attributes, overflow_thread, (void *)size);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { { "threads", threads }, { "overflow", overflow }, { 0 } };
	if (argc < 3)
		return 2;
	fault_time =
		mmap(NULL, sizeof *fault_time, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	now(); /* bound before the stack runs short */
	if (fork() == 0) {
		if (argc > 3)
			sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = stay, .sa_flags = SA_ONSTACK },
				  NULL);
		return run_mode(modes, argv);
	}
	wait(NULL);
	printf("%ld\n", now() - *fault_time);
	return 0;
}
