/* A program for `catch` to wait in. It says "ready", and then obeys lines of its input and answers each. */
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#include "target.h"

namespace shop
{
struct OutOfStock : std::runtime_error {
	using std::runtime_error::runtime_error;
};

struct Decoy {
};

KEEP void reserve()
{
	throw OutOfStock("no more teapots");
}

KEEP void browse()
{
	throw Decoy();
}
} // namespace shop

static std::atomic<long> received[NSIG], handled, throws;
static siginfo_t last;
static sigjmp_buf recovery;
static char **own_arguments;
extern "C" {
char marker[32] = "unchanged";
char *regions[3]; /* private, shared, and kept out of cores */
int *volatile nowhere = (int *)0x40;
}

static void on_signal(int number, siginfo_t *info, void *)
{
	last = *info;
	strcpy(marker, "changed by the handler");
	received[number]++;
	if (number == SIGSEGV && info->si_code > 0)
		siglongjmp(recovery, 1);
}

static void handle(int number)
{
	static char room[1 << 16];
	stack_t stack = { room, 0, sizeof room };
	struct sigaction action = {};
	action.sa_sigaction = on_signal;
	action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
	sigaltstack(&stack, nullptr);
	sigaction(number, &action, nullptr);
}

static void block_all()
{
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

extern "C" KEEP void fault()
{
#ifdef __x86_64__
	double price = 12.5;
	__asm__ volatile("movsd %0, %%xmm7" : : "m"(price) : "xmm7");
#endif
	*nowhere = 1;
}

extern "C" KEEP long descend(long depth) // NOLINT(misc-no-recursion)
{
	volatile char frame[64] = { 1 };
	return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

extern "C" KEEP void stand_by()
{
	for (;;)
		pause();
}

static void attempt(void (*thrower)())
{
	throws++;
	try {
		thrower();
	} catch (const shop::OutOfStock &) {
		handled++;
	} catch (const shop::Decoy &) {
	}
}

extern "C" KEEP void order()
{
	attempt(shop::browse);
	attempt(shop::reserve);
}

/* Most of each is never touched. */
static void map_regions()
{
	const size_t size = 256 << 20;
	for (int i = 0; i < 3; i++) {
		regions[i] = (char *)mmap(nullptr, size, PROT_READ | PROT_WRITE,
					  MAP_ANONYMOUS | (i == 1 ? MAP_SHARED : MAP_PRIVATE), -1, 0);
		regions[i] += size / 2;
		snprintf(regions[i], 16, "region %d", i);
	}
	madvise(regions[2] - size / 2, size, MADV_DONTDUMP);
}

static void storm()
{
	for (;; usleep(100))
		order();
}

static void obey(const std::string &verb, int number);

/* "fork VERB", "thread VERB", "deaf VERB" and "exec VERB" do it elsewhere. */
static bool obey_elsewhere(const std::string &line, int number) // NOLINT(misc-no-recursion)
{
	std::string place = line.substr(0, line.find(' ')), verb = line.substr(line.find(' ') + 1);
	if (place == "fork") {
		if (!fork()) {
			obey(verb, number);
			_exit(0);
		}
		wait(nullptr);
	} else if (place == "thread" || place == "deaf") {
		std::thread([&] {
			if (place == "deaf")
				block_all();
			obey(verb, number);
		}).join();
	} else if (place == "exec") {
		execl("/proc/self/exe", own_arguments[0], verb.c_str(), nullptr);
	}
	return place != line;
}

static void obey(const std::string &verb, int number) // NOLINT(misc-no-recursion)
{
	if (obey_elsewhere(verb, number))
		return;
	if (verb == "order")
		order();
	else if (verb == "browse")
		for (int i = 0; i < number; i++)
			attempt(shop::browse);
	else if (verb == "handle")
		handle(number);
	else if (verb == "block")
		block_all();
	else if (verb == "map")
		map_regions();
	else if (verb == "storm")
		std::thread(storm).detach();
	else if (verb == "abort")
		abort();
	else if (verb == "exit")
		_exit(number);
	else if (verb == "fault" && !sigsetjmp(recovery, 1))
		fault();
	else if (verb == "overflow" && !sigsetjmp(recovery, 1))
		descend(0);
}

int main(int, char **argv)
{
	own_arguments = argv;
	static std::atomic<bool> started;
	std::thread([] {
		block_all();
		started = true;
		stand_by();
	}).detach();
	while (!started)
		usleep(100);
	for (char **verb = argv + 1; *verb; verb++)
		obey(*verb, 0);
	say("ready");
	/* A line is a number and a verb. */
	for (char line[128], *verb; fgets(line, sizeof line, stdin); fflush(stdout)) {
		int number = (int)strtol(line, &verb, 10);
		obey(std::string(verb + 1, strcspn(verb + 1, "\n")), number);
		printf("{\"received\": %ld, \"handled\": %ld, \"throws\": %ld, \"code\": %d, \"sender\": %d, "
		       "\"value\": %d}\n",
		       received[(unsigned)number % NSIG].load(), handled.load(), throws.load(), last.si_code,
		       last.si_pid, last.si_value.sival_int);
	}
	return 0;
}
