/* Dies in known ways, and survives some. With WAIT set in the environment it first waits for a line. */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target.h"

#define UNUSED __attribute__((unused))

/* Volatile, so that the compiler cannot know what will go wrong. */
static int *volatile nowhere;
static const char *volatile no_text;
static void (*volatile no_function)(void);
static volatile int zero, one = 1;
static volatile long sink;
static pthread_barrier_t all_started;

KEEP static void write_price(void)
{
	*nowhere = 1;
}

KEEP static void write_stock(void)
{
	*nowhere = 2;
}

KEEP static void checkout(char **arguments UNUSED)
{
	write_price();
}

KEEP static void restock(char **arguments UNUSED)
{
	write_stock();
}

KEEP static void reject_order(char **arguments UNUSED)
{
	if (one)
		abort();
}

KEEP static void reject_refund(char **arguments UNUSED)
{
	assert(zero);
}

KEEP static void reject_coupon(char **arguments UNUSED)
{
	if (!zero)
		abort();
}

KEEP static void measure_name(char **arguments UNUSED)
{
	sink = (long)strlen(no_text);
}

KEEP static void measure_address(char **arguments UNUSED)
{
	sink = (long)strlen(no_text) + 1;
}

KEEP static void call_hook(char **arguments UNUSED)
{
	no_function();
}

KEEP static void call_filter(char **arguments UNUSED)
{
	no_function();
	sink++;
}

KEEP static void divide(char **arguments UNUSED)
{
	sink = (one + 6) / zero;
}

KEEP static void run_garbage(char **arguments UNUSED)
{
	__asm__ volatile("ud2");
}

KEEP static void read_past_file(char **arguments UNUSED)
{
	sink = *(volatile long *)mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
}

static void forbid(unsigned call, unsigned verdict)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, verdict),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, rules });
}

KEEP static void call_forbidden(char **arguments UNUSED)
{
	forbid(SYS_getppid, SECCOMP_RET_KILL_PROCESS);
	sink = getppid();
}

/* COMMAND...: runs it as a container would, where perf events are denied. */
KEEP static void without_perf(char **arguments)
{
	forbid(SYS_perf_event_open, SECCOMP_RET_ERRNO | EPERM);
	execv(arguments[0], arguments);
}

static void *forbidden_thread(void *unused)
{
	forbid(SYS_getppid, SECCOMP_RET_KILL_THREAD);
	sink = getppid();
	return unused;
}

/* The process outlives a thread that a filter ends, and dies later of something else. */
KEEP static void lose_thread(char **arguments)
{
	pthread_t thread;
	pthread_create(&thread, NULL, forbidden_thread, NULL);
	pthread_join(thread, NULL);
	checkout(arguments);
}

// NOLINTBEGIN(misc-no-recursion)
static void parse_term(void);

KEEP static void parse_expression(void)
{
	if (one)
		parse_term();
	sink += 1;
}

KEEP static void parse_factor(void)
{
	if (one)
		parse_expression();
	sink += 2;
}

KEEP static void parse_term(void)
{
	if (one)
		parse_factor();
	sink += 3;
}

KEEP static void count_down(long left)
{
	if (left > 1)
		count_down(left - 1);
	else
		write_price();
	sink++;
}

static void wander_right(unsigned long long state, long left);

/* Never repeats itself for long, so it does not fold. */
KEEP static void wander_left(unsigned long long state, long left)
{
	state = state * 6364136223846793005ULL + 1442695040888963407ULL;
	if (left > 1)
		(state >> 40 & 1 ? wander_left : wander_right)(state, left - 1);
	else
		write_price();
	sink += 1;
}

KEEP static void wander_right(unsigned long long state, long left)
{
	state = state * 6364136223846793005ULL + 1442695040888963407ULL;
	if (left > 1)
		(state >> 40 & 1 ? wander_left : wander_right)(state, left - 1);
	else
		write_price();
	sink += 2;
}
// NOLINTEND(misc-no-recursion)

KEEP static void deep(char **arguments)
{
	count_down(strtol(arguments[0], NULL, 10));
}

KEEP static void wander(char **arguments)
{
	wander_left(1, strtol(arguments[0], NULL, 10));
}

/* PADDING shifts the stack, so that another frame of the cycle meets its end. */
KEEP static void overflow(char **arguments)
{
	volatile char *padding = __builtin_alloca(strtoul(arguments[0], NULL, 10) + 1);
	*padding = 0;
	parse_expression();
}

KEEP static void *overflow_thread(void *arguments)
{
	overflow(arguments);
	return NULL;
}

KEEP static void overflow_in_thread(char **arguments)
{
	pthread_t thread;
	pthread_create(&thread, NULL, overflow_thread, arguments);
	pthread_join(thread, NULL);
}

KEEP static void raise_again(int number)
{
	signal(number, SIG_DFL);
	raise(number);
}

/* The handler cannot run, as it has no stack of its own. */
KEEP static void overflow_with_handler(char **arguments)
{
	signal(SIGSEGV, raise_again);
	overflow(arguments);
}

KEEP static void give_up(int number UNUSED)
{
	if (one)
		abort();
}

static const struct mode *all_modes;

/* raise|raise-later|abort MODE...: runs the mode under a handler for SIGSEGV that ends the process in that
 * way. */
KEEP static void handled(char **arguments)
{
	static char own_stack[65536];
	struct sigaction action = {
		.sa_handler = strcmp(arguments[0], "abort") == 0 ? give_up : raise_again,
		.sa_flags = SA_ONSTACK | (strcmp(arguments[0], "raise") == 0 ? SA_NODEFER : 0),
	};
	sigaltstack(&(stack_t){ .ss_sp = own_stack, .ss_size = sizeof own_stack }, NULL);
	sigaction(SIGSEGV, &action, NULL);
	run_mode(all_modes, arguments);
}

/* MODE...: runs it as a server's worker does, having given up root. */
KEEP static void as_nobody(char **arguments)
{
	if (setgid(65534) == 0 && setuid(65534) == 0)
		run_mode(all_modes, arguments - 1);
}

/* MODE...: runs it after 1,000 lines to standard error. */
KEEP static void complain(char **arguments)
{
	for (int i = 1; i <= 1000; i++)
		fprintf(stderr, "complaint %d\n", i);
	run_mode(all_modes, arguments - 1);
}

/* FILE MODE...: runs it with a standard error that only points at the file. */
KEEP static void point_at(char **arguments)
{
	int fd = open(arguments[0], O_RDONLY);
	lseek(fd, 0, SEEK_END);
	dup2(fd, STDERR_FILENO);
	run_mode(all_modes, arguments);
}

KEEP static void free_twice(char **arguments UNUSED)
{
	void *volatile block = malloc(24);
	free(block);
	free(block);
}

KEEP static void hoard(char **arguments UNUSED)
{
	while (one)
		sink = (long)memset(malloc(1 << 20), one, 1 << 20);
}

/* COUNT children wait while it hoards. */
KEEP static void hoard_among(char **arguments)
{
	for (long i = strtol(arguments[0], NULL, 10); i > 0; i--)
		while (fork() == 0)
			pause();
	hoard(arguments);
}

KEEP static void forbid_dumps(char **arguments)
{
	prctl(PR_SET_DUMPABLE, 0);
	run_mode(all_modes, arguments - 1);
}

KEEP static void prepare_order(void)
{
	SPIN(100000);
}

KEEP static void serve_others(void)
{
	SPIN(100001);
}

/* Both it and a child use the CPU, until it gets a line and crashes. */
KEEP static void busy_beside_child(char **arguments)
{
	if (fork() == 0)
		while (one)
			serve_others();
	for (struct pollfd line = { .fd = STDIN_FILENO, .events = POLLIN }; !poll(&line, 1, 0);)
		prepare_order();
	checkout(arguments);
}

KEEP static void quit(char **arguments UNUSED)
{
	signal(SIGQUIT, SIG_DFL);
	raise(SIGQUIT);
}

KEEP static void wait_for_ever(char **arguments UNUSED)
{
	while (one)
		pause();
}

/* The handler is at fault here: the signal that it serves was none. */
KEEP static void abort_on_alarm(char **arguments UNUSED)
{
	signal(SIGALRM, give_up);
	raise(SIGALRM);
}

/* Returns to a bad address, with the return address of a call that is long over on top of the stack. */
void smash(char **arguments);
__asm__(".text\n.type smash, @function\nsmash:\ncall 1f\n1: push $0x41414141\nret\n.size smash, .-smash");

KEEP static void trap(char **arguments UNUSED)
{
	__asm__ volatile("int3\nnop");
}

KEEP static void *idle_worker(void *name)
{
	prctl(PR_SET_NAME, name);
	pthread_barrier_wait(&all_started);
	while (one)
		pause();
	return NULL;
}

KEEP static void *busy_worker(void *name)
{
	prctl(PR_SET_NAME, name);
	pthread_barrier_wait(&all_started);
	while (one)
		SPIN(1000);
	return NULL;
}

KEEP static void *doomed_worker(void *name)
{
	prctl(PR_SET_NAME, name);
	pthread_barrier_wait(&all_started);
	checkout(NULL);
	return NULL;
}

/* NAME...: one idle thread for each, beside a busy one and one that crashes. */
KEEP static void among_threads(char **names)
{
	unsigned count = 0;
	while (names[count])
		count++;
	pthread_t thread;
	pthread_barrier_init(&all_started, NULL, count + 3);
	for (unsigned i = 0; i < count; i++)
		pthread_create(&thread, NULL, idle_worker, names[i]);
	pthread_create(&thread, NULL, busy_worker, "busy");
	pthread_create(&thread, NULL, doomed_worker, "doomed");
	pthread_barrier_wait(&all_started);
	pthread_join(thread, NULL);
}

KEEP static void all_at_once(char **arguments UNUSED)
{
	pthread_t thread;
	pthread_barrier_init(&all_started, NULL, 8);
	for (int i = 0; i < 8; i++)
		pthread_create(&thread, NULL, doomed_worker, "doomed");
	pthread_exit(NULL);
}

static int file_has(const char *path, const char *wanted)
{
	char text[4096] = "";
	FILE *file = fopen(path, "r");
	size_t size = fread(text, 1, sizeof text - 1, file);
	fclose(file);
	return size && strstr(text, wanted);
}

static volatile pid_t vforker;

static void *vfork_parent(void *unused)
{
	pid_t own = gettid();
	// NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
	if (vfork() == 0) {
		vforker = own;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pause();
		_exit(0);
	}
	// NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
	return unused;
}

/* One thread cannot be stopped. */
KEEP static void beside_vfork(char **arguments)
{
	pthread_t thread;
	pthread_create(&thread, NULL, vfork_parent, NULL);
	while (!vforker)
		usleep(1000);
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/status", vforker);
	while (!file_has(path, "State:\tD"))
		usleep(1000);
	checkout(arguments);
}

/* COMMAND...: has so many threads that the exec comes while a tracer is still attaching. */
KEEP static void exec_when_traced(char **arguments)
{
	pthread_t thread;
	pthread_barrier_init(&all_started, NULL, 2001);
	for (int i = 0; i < 2000; i++)
		pthread_create(&thread, NULL, idle_worker, "idle");
	pthread_barrier_wait(&all_started);
	say("ready");
	while (file_has("/proc/self/status", "TracerPid:\t0\n"))
		;
	execvp(arguments[0], arguments);
}

/* COUNT children crash, one after another. */
KEEP static void children(char **arguments)
{
	for (long i = strtol(arguments[0], NULL, 10); i > 0; i--) {
		if (fork() == 0)
			checkout(NULL);
		wait(NULL);
	}
}

static sigjmp_buf recovery;

static void recover(int number)
{
	siglongjmp(recovery, number);
}

/* Survives a fault. Later a watchdog that blocks every signal gives up, for reasons of its own. */
KEEP static void abort_after_recovery(char **arguments UNUSED)
{
	signal(SIGSEGV, recover);
	if (!sigsetjmp(recovery, 1))
		write_price();
	struct sigaction action = { .sa_handler = give_up };
	sigfillset(&action.sa_mask);
	sigaction(SIGALRM, &action, NULL);
	raise(SIGALRM);
}

KEEP static void survive(char **arguments UNUSED)
{
	signal(SIGSEGV, recover);
	signal(SIGFPE, recover);
	signal(SIGBUS, SIG_IGN);
	for (volatile int i = 0; i < 100; i++) {
		if (!sigsetjmp(recovery, 1))
			write_price();
		if (!sigsetjmp(recovery, 1))
			divide(NULL);
		raise(SIGBUS);
	}
	say("survived");
}

int main(int argc UNUSED, char **argv)
{
	static const struct mode modes[] = {
		{ "checkout", checkout },
		{ "restock", restock },
		{ "reject_order", reject_order },
		{ "reject_refund", reject_refund },
		{ "reject_coupon", reject_coupon },
		{ "measure_name", measure_name },
		{ "measure_address", measure_address },
		{ "call_hook", call_hook },
		{ "call_filter", call_filter },
		{ "divide", divide },
		{ "run_garbage", run_garbage },
		{ "read_past_file", read_past_file },
		{ "call_forbidden", call_forbidden },
		{ "deep", deep },
		{ "wander", wander },
		{ "overflow", overflow },
		{ "overflow_in_thread", overflow_in_thread },
		{ "overflow_with_handler", overflow_with_handler },
		{ "handled", handled },
		{ "abort_on_alarm", abort_on_alarm },
		{ "smash", smash },
		{ "trap", trap },
		{ "without_perf", without_perf },
		{ "lose_thread", lose_thread },
		{ "beside_vfork", beside_vfork },
		{ "exec_when_traced", exec_when_traced },
		{ "among_threads", among_threads },
		{ "all_at_once", all_at_once },
		{ "children", children },
		{ "survive", survive },
		{ "as_nobody", as_nobody },
		{ "complain", complain },
		{ "point_at", point_at },
		{ "free_twice", free_twice },
		{ "hoard", hoard },
		{ "busy_beside_child", busy_beside_child },
		{ "hoard_among", hoard_among },
		{ "forbid_dumps", forbid_dumps },
		{ "abort_after_recovery", abort_after_recovery },
		{ "quit", quit },
		{ "wait", wait_for_ever },
		{ 0 },
	};
	all_modes = modes;
	if (getenv("WAIT")) {
		say("ready");
		await_line();
	}
	return run_mode(modes, argv);
}
