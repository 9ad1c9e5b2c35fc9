/*
 * Preloaded, it puts one process's wall clock an hour ahead. If WRONG_CLOCK names a file, the clock is off by
 * the seconds that its first 8 bytes hold at each moment.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static const int64_t hour = 3600;
static const volatile int64_t *offset = &hour;

__attribute__((constructor)) static void map_offset(void)
{
	const char *path = getenv("WRONG_CLOCK");
	if (!path)
		return;
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	offset = mmap(NULL, sizeof *offset, PROT_READ, MAP_SHARED, fd, 0);
	if (offset == MAP_FAILED)
		abort();
	close(fd);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved
int clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = (int)syscall(SYS_clock_gettime, clock, now);
	now->tv_sec += clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE ? *offset : 0;
	return result;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
	int result = (int)syscall(SYS_gettimeofday, now, zone);
	now->tv_sec += *offset;
	return result;
}

time_t time(time_t *out)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	if (out)
		*out = now.tv_sec;
	return now.tv_sec;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
