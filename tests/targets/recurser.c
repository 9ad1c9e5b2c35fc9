/* Overflows a stack of a chosen size: recurser SHAPE KIB [PADDING]. */
#include <pthread.h>
#include <signal.h>

#include "target.h"

// NOLINTBEGIN(misc-no-recursion, bugprone-signal-handler)

static volatile long sink, forever = 1;
static void (*shape)(void);
static size_t padding;

/* Each frame takes 16 bytes. */
KEEP static void direct(void)
{
	if (forever)
		direct();
	sink++;
}

KEEP static void outer(void);
static long (*inner_depth)(void);

KEEP static void inner(long left)
{
	if (left > 1)
		inner(left - 1);
	else
		outer();
	sink++;
}

KEEP static void outer(void)
{
	if (forever)
		inner(inner_depth());
	sink++;
}

static long always_200(void)
{
	return 200;
}

static long at_random(void)
{
	static unsigned long state = 1;
	state = state * 6364136223846793005UL + 1442695040888963407UL;
	return 5 + (long)(state >> 33) % 200;
}

KEEP static void nested(void)
{
	inner_depth = always_200;
	outer();
}

KEEP static void varying(void)
{
	inner_depth = at_random;
	outer();
}

KEEP static void on_signal(int number);

KEEP static void interrupted(void)
{
	static int depth;
	if (++depth == 1000 && signal(SIGUSR1, on_signal) != SIG_ERR)
		raise(SIGUSR1);
	else if (forever)
		interrupted();
	sink++;
}

KEEP static void on_signal(int number)
{
	sink = number;
	interrupted();
}

KEEP static void visit(void);

static inline __attribute__((always_inline)) void visit_child(void)
{
	visit();
	sink++;
}

KEEP static void visit(void)
{
	if (forever)
		visit_child();
}

// NOLINTEND(misc-no-recursion, bugprone-signal-handler)

KEEP static void *run(void *argument)
{
	*(volatile char *)__builtin_alloca(padding + 1) = 0;
	shape();
	return argument;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*start)(void);
	} shapes[] = { { "direct", direct },
		       { "nested", nested },
		       { "varying", varying },
		       { "interrupted", interrupted },
		       { "visit", visit } };
	for (size_t i = 0; argc > 2 && i < sizeof shapes / sizeof *shapes; i++)
		shape = strcmp(argv[1], shapes[i].name) == 0 ? shapes[i].start : shape;
	if (!shape)
		return 2;
	padding = argc > 3 ? strtoul(argv[3], NULL, 10) : 0;
	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, strtoul(argv[2], NULL, 10) * 1024);
	return pthread_create(&thread, &attributes, run, NULL) || pthread_join(thread, NULL);
}
