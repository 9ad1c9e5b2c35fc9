/* Preloaded, it puts one process's wall clock an hour ahead. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved
int clock_gettime(clockid_t clock, struct timespec *time)
{
	int result = (int)syscall(SYS_clock_gettime, clock, time);
	time->tv_sec += clock == CLOCK_REALTIME ? 3600 : 0;
	return result;
}
