/* A small service that does as each line of its input says, and survives SIGUSR1. */
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "target.h"

enum {
	DEEP_FRAMES = 100000
};

static int *volatile nowhere;
static volatile long sink, forever = 1;
static pthread_barrier_t arrived;

static void shrug(int number __attribute__((unused)))
{
}

KEEP static void idle_at_desk(void)
{
	pthread_barrier_wait(&arrived);
	while (forever)
		pause();
}

KEEP static void *idle(void *name)
{
	prctl(PR_SET_NAME, name);
	idle_at_desk();
	return NULL;
}

KEEP static void *add_up_figures(void *unused)
{
	prctl(PR_SET_NAME, "busy");
	pthread_barrier_wait(&arrived);
	while (forever)
		SPIN(100000);
	return unused;
}

/* Its frames differ in size, so that a report of them hardly compresses. */
// NOLINTNEXTLINE(misc-no-recursion)
KEEP static void descend(long left)
{
	static unsigned state;
	state = state * 1103515245 + 12345;
	volatile char *padding = __builtin_alloca(1 + (state >> 24));
	*padding = 0;
	if (left > 1)
		descend(left - 1);
	else
		idle_at_desk();
	sink++;
}

static void *dive(void *unused)
{
	descend(DEEP_FRAMES);
	return unused;
}

static void hire(void *(*work)(void *), const char *name)
{
	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 64 << 20);
	pthread_create(&thread, &attributes, work, (void *)name);
	pthread_barrier_wait(&arrived);
}

/* Each line is answered with a PID once it is carried out: ours, or that of the child which it made. */
int main(void)
{
	signal(SIGUSR1, shrug);
	pthread_barrier_init(&arrived, NULL, 2);
	char line[64] = "";
	do {
		pid_t pid = getpid();
		if (strcmp(line, "idle\n") == 0)
			hire(idle, "idle");
		else if (strcmp(line, "odd\n") == 0)
			hire(idle, "a\033[2J\n\377b");
		else if (strcmp(line, "busy\n") == 0)
			hire(add_up_figures, NULL);
		else if (strcmp(line, "deep\n") == 0)
			hire(dive, NULL);
		else if (strcmp(line, "raise\n") == 0)
			raise(SIGUSR1);
		else if (strcmp(line, "crash\n") == 0)
			*nowhere = 1;
		else if (strcmp(line, "fork\n") == 0 && (pid = fork()) == 0)
			while (forever)
				pause();
		printf("%d\n", pid);
		fflush(stdout);
	} while (fgets(line, sizeof line, stdin));
	return 0;
}
