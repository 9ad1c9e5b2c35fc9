/* Uses CPU in known places. Most modes run until they are killed. */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "target.h"

enum {
	SLICE = 20000
};

static volatile long sink;

static double cpu_seconds(void)
{
	struct timespec used;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

/* For so many seconds of this process's CPU time; for ever if `seconds` is NULL. */
static inline __attribute__((always_inline)) void repeat(void (*work)(void), const char *seconds)
{
	double until = seconds ? cpu_seconds() + strtod(seconds, NULL) : 0;
	do
		for (int i = 0; i < 100; i++)
			work();
	while (!seconds || cpu_seconds() < until);
}

KEEP static void burn_half(void)
{
	SPIN(SLICE);
}

KEEP static void burn_three_tenths(void)
{
	SPIN(SLICE);
}

KEEP static void burn_fifth(void)
{
	SPIN(SLICE);
}

/* In a random order, so that no sampling period beats with it. */
KEEP static void split_once(void)
{
	static unsigned long state = 1;
	state = state * 6364136223846793005UL + 1442695040888963407UL;
	unsigned long tenth = (state >> 33) % 10;
	if (tenth < 5)
		burn_half();
	else if (tenth < 8)
		burn_three_tenths();
	else
		burn_fifth();
}

KEEP static void split(char **arguments)
{
	repeat(split_once, arguments[0]);
}

KEEP static void read_clock(char **arguments __attribute__((unused)))
{
	for (struct timespec now;;)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

/* The callee does next to nothing, so its stub gets a fair share. */
KEEP static void call_stub(char **arguments __attribute__((unused)))
{
	for (;;)
		sink = sched_getcpu();
}

KEEP static void in_handler(int number __attribute__((unused)))
{
	SPIN(50L * SLICE);
}

KEEP static void get_interrupted(char **arguments __attribute__((unused)))
{
	signal(SIGUSR1, in_handler);
	for (;;)
		raise(SIGUSR1);
}

static void do_nothing(int number __attribute__((unused)))
{
}

KEEP static void get_pelted(char **arguments __attribute__((unused)))
{
	signal(SIGUSR1, do_nothing);
	for (;;)
		raise(SIGUSR1);
}

KEEP static void at_bottom(void)
{
	repeat(burn_half, "1e9");
}

/* Each frame takes 16 bytes. */
KEEP static void descend(long depth) // NOLINT(misc-no-recursion)
{
	if (depth > 1)
		descend(depth - 1);
	else
		at_bottom();
	sink++;
}

KEEP static void deep(char **arguments)
{
	descend(strtol(arguments[0], NULL, 10));
}

/* The known split, under so many frames of about 1 KiB. */
KEEP static void sink_by(long kibibytes) // NOLINT(misc-no-recursion)
{
	char room[1024 - 16];
	__asm__ volatile("" : : "r"(room) : "memory");
	if (kibibytes > 1)
		sink_by(kibibytes - 1);
	else
		repeat(split_once, "1e9");
	sink++;
}

static long buried_under;

KEEP static void *start_sinking(void *unused)
{
	sink_by(buried_under);
	sink++;
	return unused;
}

/* KIBIBYTES first|thread|coroutine: whose stack that is. A coroutine's has more memory above it. */
KEEP static void buried(char **arguments)
{
	static char stacks[2][512 * 1024];
	buried_under = strtol(arguments[0], NULL, 10);
	if (strcmp(arguments[1], "thread") == 0) {
		pthread_t thread;
		pthread_create(&thread, NULL, start_sinking, NULL);
		pthread_join(thread, NULL);
	} else if (strcmp(arguments[1], "coroutine") == 0) {
		ucontext_t context;
		getcontext(&context);
		context.uc_stack =
			(stack_t){ .ss_sp = memset(stacks, 0, sizeof stacks), .ss_size = sizeof *stacks };
		makecontext(&context, (void (*)(void))start_sinking, 0);
		setcontext(&context);
	}
	start_sinking(NULL);
}

/* The known split again, as the parts of each 10 ms of the wall clock. */
KEEP static void periodic(char **arguments __attribute__((unused)))
{
	for (struct timespec now; clock_gettime(CLOCK_MONOTONIC, &now) == 0; sink++) {
		long millisecond = now.tv_nsec / 1000000 % 10;
		(millisecond < 5 ? burn_half : millisecond < 8 ? burn_three_tenths : burn_fifth)();
	}
}

/* And as one program after another, each of which runs for some 5 ms. With an argument, it is one of those.
 */
KEEP static void brief(char **arguments)
{
	static char *const tenths[] = { "a", "b", "a", "c", "a", "b", "a", "c", "a", "b" };
	if (arguments[0]) {
		for (int i = 0; i < 250; i++)
			(*arguments[0] == 'a'	? burn_half
			 : *arguments[0] == 'b' ? burn_three_tenths
						: burn_fifth)();
		return;
	}
	char *program = realpath("/proc/self/exe", NULL);
	if (!program)
		return;
	for (size_t i = 0;; i++) {
		if (fork() == 0)
			_exit(execl(program, program, "brief", tenths[i % 10], NULL));
		wait(NULL);
	}
}

KEEP static void *early_thread(void *unused)
{
	repeat(burn_half, NULL);
	return unused;
}

KEEP static void *late_thread(void *unused)
{
	repeat(burn_fifth, NULL);
	return unused;
}

/* One thread before the line, one after, and then the first thread exits. */
KEEP static void threads(char **arguments __attribute__((unused)))
{
	pthread_t thread;
	pthread_create(&thread, NULL, early_thread, NULL);
	say("ready");
	await_line();
	pthread_create(&thread, NULL, late_thread, NULL);
	pthread_exit(NULL);
}

KEEP static void *named_thread(void *name)
{
	if (name)
		pthread_setname_np(pthread_self(), name);
	for (int i = 0; i < 100; i++)
		burn_fifth();
	return NULL;
}

/* NAME...: short threads in turn, for ever. Each takes the next name, or for "-" keeps the one it inherits.
 */
KEEP static void named(char **arguments)
{
	for (char **name = arguments;; name = name[1] ? name + 1 : arguments) {
		pthread_t thread;
		pthread_create(&thread, NULL, named_thread, strcmp(*name, "-") == 0 ? NULL : *name);
		pthread_join(thread, NULL);
	}
}

KEEP static void before_fork(void)
{
	SPIN(SLICE);
}

KEEP static void after_fork(void)
{
	SPIN(SLICE);
}

/* SECONDS COMMAND...: spins, forks, and the child spins and then runs the command. */
KEEP static void launch(char **arguments)
{
	repeat(before_fork, arguments[0]);
	if (fork() == 0) {
		repeat(after_fork, arguments[0]);
		execv(arguments[1], arguments + 1);
	}
	wait(NULL);
}

/* Leaves only a grandchild, in a session of its own, which ends at the second line. */
KEEP static void daemonise(char **arguments __attribute__((unused)))
{
	say("ready");
	await_line();
	if (fork() != 0 || setsid() < 0 || fork() != 0)
		_exit(0);
	repeat(after_fork, "0.3");
	say("detached");
	await_line();
}

/* COUNT children that each end before one period at the default rate. */
KEEP static void short_tasks(char **arguments)
{
	for (long i = strtol(arguments[0], NULL, 10); i > 0; i--) {
		if (fork() == 0) {
			repeat(after_fork, "0.005");
			_exit(0);
		}
		wait(NULL);
	}
}

KEEP static void generated_code(char **arguments __attribute__((unused)))
{
	static const unsigned char forever[] = { 0xeb, 0xfe };
	void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(code, forever, sizeof forever);
	mprotect(code, 4096, PROT_READ | PROT_EXEC);
	((void (*)(void))code)();
}

/* It has a frame pointer that would lead on, and no unwind information. */
void without_rules(char **arguments);
__asm__(".text\n.type without_rules, @function\nwithout_rules:\n"
	"push %rbp\nmov %rsp, %rbp\n1: jmp 1b\n.size without_rules, .-without_rules");

#ifndef STATIC
/* LIBRARY...: each is unloaded before the next is loaded, usually at the same address. */
KEEP static void plugins(char **arguments)
{
	for (; *arguments; arguments++) {
		void *library = dlopen(*arguments, RTLD_NOW);
		repeat((void (*)(void))dlsym(library, "plugin_entry"), "0.3");
		dlclose(library);
	}
}

/* LIBRARY: spins in it and here, and crashes in it when told to by SIGUSR1. */
KEEP static void with_plugin(char **arguments)
{
	void *library = dlopen(arguments[0], RTLD_NOW);
	void (*entry)(void) = (void (*)(void))dlsym(library, "plugin_entry");
	signal(SIGUSR1, (void (*)(int))dlsym(library, "plugin_crash"));
	say("ready");
	for (;;) {
		entry();
		burn_half();
	}
}
#endif

int main(int argc __attribute__((unused)), char **argv)
{
	static const struct mode modes[] = {
		{ "split", split },
		{ "clock", read_clock },
		{ "stub", call_stub },
		{ "signal", get_interrupted },
		{ "signals", get_pelted },
		{ "deep", deep },
		{ "buried", buried },
		{ "periodic", periodic },
		{ "brief", brief },
		{ "threads", threads },
		{ "named", named },
		{ "launch", launch },
		{ "daemonise", daemonise },
		{ "short-tasks", short_tasks },
		{ "generated", generated_code },
		{ "without-rules", without_rules },
#ifndef STATIC
		{ "plugins", plugins },
		{ "with-plugin", with_plugin },
#endif
		{ 0 },
	};
	return run_mode(modes, argv);
}
