/* Processes whose memory does something known. Sizes are in MiB. */
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "target.h"

#define MIB ((size_t)1 << 20)
#define STEP (MIB / 16)

static void *touch(size_t size, int flags)
{
	void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
	if (block == MAP_FAILED)
		exit(1);
	return memset(block, 1, size);
}

static size_t size_of(const char *text)
{
	return strtoul(text, NULL, 10) * MIB;
}

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* So much a second. It follows the clock, and so catches up after it was kept waiting. */
static void leak(char **arguments)
{
	double start = now(), rate = (double)size_of(arguments[0]);
	for (size_t held = 0;; usleep(10000))
		for (; (double)held < (now() - start) * rate; held += STEP)
			touch(STEP, MAP_PRIVATE);
}

/* Holds so much private and so much shared memory. After a line it runs the rest of its arguments. */
static void hold(char **arguments)
{
	touch(size_of(arguments[0]), MAP_PRIVATE);
	touch(size_of(arguments[1]), MAP_SHARED);
	say("ready");
	await_line();
	if (arguments[2])
		execv(arguments[2], arguments + 2);
}

/* Takes so much in two steps, and gives it all back. */
static void saw(char **arguments)
{
	for (size_t half = size_of(arguments[0]) / 2;;) {
		usleep(250000);
		void *first = touch(half, MAP_PRIVATE);
		usleep(120000);
		void *second = touch(half, MAP_PRIVATE);
		usleep(120000);
		munmap(first, half);
		munmap(second, half);
	}
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { { "leak", leak }, { "hold", hold }, { "saw", saw }, { 0 } };
	return argc > 2 ? run_mode(modes, argv) : 2;
}
