/*
 * crowd COUNT: among COUNT threads, one watches the clock and the others sleep ten frames deep. A line starts
 * a measurement and the next ends it, and prints the nanoseconds of each time that the watcher was stopped. A
 * gap in which it was only preempted is no stop.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "target.h"

enum {
	GAP_NANOSECONDS = 2000,
	STOPS_MAX = 100000
};

static volatile int one = 1;
static pthread_barrier_t all_started;
static long stops[STOPS_MAX];
static atomic_int stop_count;

static long now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

KEEP static void idle(int depth) // NOLINT(misc-no-recursion)
{
	if (depth)
		idle(depth - 1);
	pthread_barrier_wait(&all_started);
	while (one)
		pause();
}

static void *idle_thread(void *unused)
{
	idle(10);
	return unused;
}

static void *watch_clock(void *unused)
{
	pthread_barrier_wait(&all_started);
	for (long last = now(), sleeps = 0; one;) {
		long time = now();
		struct rusage usage;
		if (time - last > GAP_NANOSECONDS && getrusage(RUSAGE_THREAD, &usage) == 0) {
			if (usage.ru_nvcsw != sleeps && stop_count < STOPS_MAX)
				stops[stop_count++] = now() - last;
			sleeps = usage.ru_nvcsw;
			time = now();
		}
		last = time;
	}
	return unused;
}

int main(int argc, char **argv)
{
	unsigned count = argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : 0;
	if (count < 2)
		return 2;
	pthread_t thread;
	pthread_barrier_init(&all_started, NULL, count);
	for (unsigned i = 1; i < count; i++)
		pthread_create(&thread, NULL, i == 1 ? watch_clock : idle_thread, NULL);
	pthread_barrier_wait(&all_started);
	for (say("ready"); getchar() != EOF; say("")) {
		stop_count = 0;
		say("measuring");
		await_line();
		for (int i = 0; i < stop_count; i++)
			printf("%ld ", stops[i]);
	}
	return 0;
}
