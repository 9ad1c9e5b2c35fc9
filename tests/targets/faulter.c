/* `faulter fault|signal COUNT`: handles that many signals of its own, and prints the nanoseconds that each
 * took. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static sigjmp_buf recovery;
static int *volatile nowhere;

static void recover(int signal)
{
	siglongjmp(recovery, signal);
}

static long long now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void provoke(int by_fault)
{
	if (sigsetjmp(recovery, 1))
		return;
	if (by_fault)
		*nowhere = 1;
	raise(SIGURG);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	signal(SIGSEGV, recover);
	signal(SIGURG, recover);
	long long count = strtoll(argv[2], NULL, 10), start = now();
	for (long long i = 0; i < count; i++)
		provoke(strcmp(argv[1], "fault") == 0);
	printf("%lld\n", (now() - start) / count);
	return 0;
}
