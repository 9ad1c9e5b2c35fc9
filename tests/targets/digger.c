/* Spins with a known share of a stack in use: main|thread PERCENT. The first thread's limit is the caller's
 * to set. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "target.h"

#define THREAD_STACK (1L << 20)

static volatile int forever = 1;

/* Down to the address `floor`. */
// NOLINTNEXTLINE(misc-no-recursion)
KEEP static void dig(const char *floor)
{
	volatile char spoil[512] = "";
	if ((const char *)spoil > floor)
		dig(floor);
	while (forever)
		SPIN(1000);
	spoil[0] = spoil[1];
}

static void dig_share(char **arguments, long size)
{
	dig((const char *)__builtin_frame_address(0) - size * strtol(arguments[0], NULL, 10) / 100);
}

KEEP static void in_main(char **arguments)
{
	struct rlimit limit;
	getrlimit(RLIMIT_STACK, &limit);
	dig_share(arguments, (long)limit.rlim_cur);
}

KEEP static void *digging_thread(void *arguments)
{
	dig_share(arguments, THREAD_STACK);
	return NULL;
}

/* The stack is the low end of a far larger mapping, as when it has merged with a neighbour. */
KEEP static void in_thread(char **arguments)
{
	char *memory =
		mmap(NULL, 64 * THREAD_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	mprotect(memory, 4096, PROT_NONE);
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, memory + 4096, THREAD_STACK);
	pthread_create(&thread, &attributes, digging_thread, arguments);
	pthread_join(thread, NULL);
}

static void *resting_thread(void *unused)
{
	while (forever)
		SPIN(1000);
	return unused;
}

/* Two shallow stacks in one mapping, the upper without a guard. */
KEEP static void unguarded(char **arguments __attribute__((unused)))
{
	char *memory =
		mmap(NULL, 64 * THREAD_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	mprotect(memory, 4096, PROT_NONE);
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, memory + 63 * THREAD_STACK, THREAD_STACK);
	pthread_create(&thread, &attributes, resting_thread, NULL);
	getchar();
	pthread_attr_setstack(&attributes, memory + 4096, THREAD_STACK);
	pthread_create(&thread, &attributes, digging_thread, (char *[]){ "10" });
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "main", in_main }, { "thread", in_thread }, { "unguarded", unguarded }, { 0 }
	};
	return argc > 1 ? run_mode(modes, argv) : 2;
}
