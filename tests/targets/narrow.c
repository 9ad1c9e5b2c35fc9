/* A 32-bit program that spends its time, or dies, where such code is hard to unwind. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "target.h"

#define UNUSED __attribute__((unused))

static volatile long sink;
static int *volatile nowhere;
static void (*volatile hook)(void);

/* To reach a global, movable code calls a thunk. */
KEEP static void count(void)
{
	sink++;
}

/* Like main, it keeps its CFA in ecx at first, and then behind ebp. */
KEEP __attribute__((force_align_arg_pointer)) static void realign(size_t size)
{
	_Alignas(64) volatile char aligned[64];
	volatile char *grown = __builtin_alloca(size); // NOLINT(bugprone-signal-handler)
	aligned[0] = 1;
	grown[0] = aligned[0];
	count();
}

KEEP static void on_signal(int number UNUSED)
{
	for (int i = 0; i < 200; i++) {
		realign(16 + sink % 2); // NOLINT(bugprone-signal-handler)
		sink += sched_getcpu(); // NOLINT(bugprone-signal-handler)
	}
}

KEEP static void on_signal_with_details(int number, siginfo_t *details UNUSED, void *context UNUSED)
{
	on_signal(number);
}

/* The two kinds of handler return through different trampolines. */
KEEP static void *work(void *argument)
{
	signal(SIGUSR1, on_signal);
	sigaction(SIGUSR2,
		  &(struct sigaction){ .sa_sigaction = on_signal_with_details, .sa_flags = SA_SIGINFO },
		  NULL);
	while (!argument) {
		raise(SIGUSR1);
		raise(SIGUSR2);
	}
	return NULL;
}

KEEP static void busy(char **arguments UNUSED)
{
	pthread_t thread;
	pthread_create(&thread, NULL, work, NULL);
	work(NULL);
}

/* Wipes the header of its own copy of the vDSO, where the kernel lets it, and waits to be told to go on. */
KEEP static void spoil_vdso(char **arguments)
{
	FILE *memory = fopen("/proc/self/mem", "r+");
	static const char zeros[32];
	unsigned long header = getauxval(AT_SYSINFO_EHDR);
	bool spoiled = memory && pwrite64(fileno(memory), zeros, sizeof zeros, header + 16) == sizeof zeros;
	say(spoiled ? "spoiled" : "refused");
	busy(arguments);
}

KEEP static void write_nowhere(char **arguments UNUSED)
{
	*nowhere = 1;
}

KEEP static void call_null(char **arguments UNUSED)
{
	hook();
}

KEEP static void give_up(int number UNUSED)
{
	abort();
}

KEEP static void *get_signalled(void *argument)
{
	/* Until its creator has left clone, part of which has no unwind information. */
	while (!sink)
		sched_yield();
	signal(SIGUSR1, give_up);
	raise(SIGUSR1);
	return argument;
}

KEEP static void abort_in_thread(char **arguments UNUSED)
{
	pthread_t thread;
	pthread_create(&thread, NULL, get_signalled, NULL);
	sink = 1;
	pthread_join(thread, NULL);
}

int main(int argc UNUSED, char **argv)
{
	static const struct mode modes[] = {
		{ "busy", busy },
		{ "spoil_vdso", spoil_vdso },
		{ "write_nowhere", write_nowhere },
		{ "call_null", call_null },
		{ "abort_in_thread", abort_in_thread },
		{ 0 },
	};
	return run_mode(modes, argv);
}
