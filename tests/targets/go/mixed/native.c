#include "native.h"

#include <alloca.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

void goRelay(int depth);

void c_compute(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		continue;
}

/* A block of variable size makes the frame's rule depend on a register that Go's code does not keep. */
__attribute__((noinline)) void c_relay(int depth)
{
	volatile char *scratch = alloca((size_t)depth + 1);
	scratch[depth] = 0;
	goRelay(depth);
	scratch[0] = scratch[depth];
}

__attribute__((noinline)) static void *c_thread(void *unused)
{
	for (;;)
		c_relay(0);
	return unused;
}

void c_start_thread(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, c_thread, NULL);
	pthread_join(thread, NULL);
}

void c_wait(void)
{
	for (;;)
		pause();
}

void c_store(int *record)
{
	*record = 1;
}

void c_give_up(void)
{
	abort();
}
