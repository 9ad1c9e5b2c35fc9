/* Works and dies in known places. The tests build it with and without symbols, and for glibc and musl. */
#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "target.h"

#define INLINED static inline __attribute__((always_inline))

static char *volatile nowhere;
static volatile size_t sink;

INLINED void weigh(char *label)
{
	SPIN(100000);
	*(volatile char *)label = 1;
}

INLINED void price(char *label)
{
	weigh(label);
	SPIN(25000);
}

KEEP static void check_out(char *label)
{
	price(label);
}

KEEP static void work(char **arguments __attribute__((unused)))
{
	say("ready");
	for (char label;;)
		check_out(&label);
}

KEEP static void work_twice(char **arguments __attribute__((unused)))
{
	for (char first, second;;) {
		check_out(&first);
		check_out(&second);
	}
}

KEEP static void fault(char **arguments __attribute__((unused)))
{
	check_out(nowhere);
}

KEEP static void read_zeros(char **arguments __attribute__((unused)))
{
	static char block[1 << 20];
	say("ready");
	for (int zeros = open("/dev/zero", O_RDONLY); read(zeros, block, sizeof block) > 0;)
		;
}

KEEP static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

// NOLINTBEGIN(bugprone-signal-handler): the signals come only from raise
KEEP static void sort_labels(void)
{
	enum {
		COUNT = 200,
		SIZE = 32
	};
	char(*labels)[SIZE] = calloc(COUNT, SIZE);
	for (int i = 0; labels && i < COUNT; i++)
		snprintf(labels[i], SIZE, "%g %x %s", i * 7919 % COUNT / 7.0, i, "kg");
	if (labels)
		qsort(labels, COUNT, SIZE, compare);
	free(labels);
}

/* The kernel's copy of a stack ends at a page that was never touched, as part of musl's printf buffer is. */
KEEP static void touch_stack(void)
{
	volatile char pages[40 << 10];
	for (size_t i = 0; i < sizeof pages; i += 512)
		pages[i] = 1;
}

KEEP static void on_signal(int number __attribute__((unused)))
{
	sort_labels();
}

KEEP static void *sort_when_signalled(void *unused)
{
	touch_stack();
	while (raise(SIGUSR1) == 0)
		;
	return unused;
}

/* Nearly all its time is in the C library: in the first thread, and under a signal in a second. */
KEEP static void use_library(char **arguments __attribute__((unused)))
{
	pthread_t thread;
	touch_stack();
	signal(SIGUSR1, on_signal);
	pthread_create(&thread, NULL, sort_when_signalled, NULL);
	say("ready");
	for (;;)
		sort_labels();
}

KEEP static void *check_stock(void *unused)
{
	assert(nowhere);
	return unused;
}

KEEP static void assert_in_thread(char **arguments __attribute__((unused)))
{
	pthread_t thread;
	pthread_create(&thread, NULL, check_stock, NULL);
	pthread_join(thread, NULL);
}

KEEP static void print_label(int number __attribute__((unused)))
{
	char text[16];
	sink = (size_t)snprintf(text, sizeof text, "%d %s", 1, nowhere + 8);
}

// NOLINTEND(bugprone-signal-handler)

KEEP static void fault_in_handler(char **arguments __attribute__((unused)))
{
	signal(SIGUSR1, print_label);
	raise(SIGUSR1);
}

KEEP static void doze(char **arguments __attribute__((unused)))
{
	say("ready");
	await_line();
}

int main(int argc __attribute__((unused)), char **argv)
{
	static const struct mode modes[] = {
		{ "work", work },
		{ "twice", work_twice },
		{ "fault", fault },
		{ "zeros", read_zeros },
		{ "library", use_library },
		{ "assert", assert_in_thread },
		{ "handler", fault_in_handler },
		{ "doze", doze },
		{ 0 },
	};
	return run_mode(modes, argv);
}
