/* Known populations on malloc's heap. It prints "NAME ADDRESS" for the blocks that matter, and then "ready".
 */
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <vector>

#include "target.h"

namespace shop
{
struct Item {
	virtual ~Item() = default;
};
struct Order : Item {
	void *note = nullptr;
	char text[16] = "top-secret-text";
};
struct Invoice : Item {
	Invoice *other = nullptr;
	long padding[5] = {};
};
struct Link : Item {
	Link *next = nullptr;
};
struct Priced {
	virtual ~Priced() = default;
};
template <int N> struct Ticket : Item, Priced {
};

std::vector<Item *> orders;
struct {
	long hits;
	void *volatile entry;
} cache;
Link *volatile chain;
thread_local void *volatile session;
} // namespace shop

namespace
{
constexpr size_t KIB = 1024, MIB = 1024 * KIB;
void *volatile kept[8192];
size_t kept_count;
sem_t done;

/* Addresses wait here inverted, so that they are no roots. */
struct {
	const char *name;
	volatile uintptr_t inverse;
} shown[32];
size_t shown_count;

KEEP void *show(const char *name, void *block)
{
	shown[shown_count].name = name;
	shown[shown_count++].inverse = ~(uintptr_t)block;
	return block;
}

KEEP void *keep(void *block)
{
	kept[kept_count++] = block;
	return block;
}

/* Calls leave pointers below the stack pointer, and in registers. */
KEEP void scrub()
{
	char below[32 * KIB];
	explicit_bzero(below, sizeof below);
	__asm__ volatile("xor %%ecx, %%ecx; xor %%edx, %%edx; xor %%esi, %%esi; xor %%edi, %%edi\n"
			 "xor %%r8d, %%r8d; xor %%r9d, %%r9d; xor %%r10d, %%r10d; pxor %%xmm0, %%xmm0; pxor "
			 "%%xmm1, %%xmm1" ::
				 : "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "xmm0", "xmm1");
}

KEEP void print_shown()
{
	for (size_t i = 0; i < shown_count; i++)
		printf("%s 0x%lx\n", shown[i].name, ~shown[i].inverse);
	shown_count = 0;
}

KEEP void rest()
{
	print_shown();
	scrub();
	say("ready");
	await_line();
}

[[noreturn]] KEEP void park()
{
	scrub();
	sem_post(&done);
	for (;;)
		pause();
}

void start(void *(*run)(void *))
{
	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 * KIB);
	pthread_create(&thread, &attributes, run, nullptr);
	sem_wait(&done);
}

/* Of each size 10 stay. The others go to the thread's cache, and then to a fast bin or a common one. */
KEEP void churn_once()
{
	for (size_t size : { 104, 728 }) {
		void *volatile blocks[60];
		for (auto &block : blocks)
			block = calloc(1, size);
		for (size_t i = 0; i < 60; i++)
			i % 6 ? free(blocks[i]) : (void)keep(blocks[i]);
	}
}

void *sell_tickets(void *)
{
	for (int i = 0; i < 200; i++)
		keep(new shop::Ticket<7>);
	churn_once();
	park();
}

KEEP void add_orders(int count)
{
	shop::orders.reserve(shop::orders.size() + count);
	for (int i = 0; i < count; i++)
		shop::orders.push_back(new shop::Order);
}

/* In pairs that point at each other. */
KEEP void leak_invoices()
{
	for (int i = 0; i < 150; i++) {
		auto *volatile invoice = new shop::Invoice;
		invoice->other = new shop::Invoice;
		invoice->other->other = invoice;
		if (!i)
			show("invoice", invoice);
	}
}

KEEP void add_mapped()
{
	for (int i = 0; i < 5; i++) {
		keep(malloc(300 * KIB));
		/* The kernel joins this with the blocks on either side. */
		memset(mmap(nullptr, 8 * KIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
		       8 * KIB);
	}
	keep(show("aligned-64", memalign(64, 600 * KIB)));
	keep(show("aligned-page", memalign(4 * KIB, 600 * KIB)));
	keep(show("aligned-far", memalign(256 * KIB, 600 * KIB)));
	keep(show("aligned-grown", realloc(memalign(128, 200 * KIB), 600 * KIB)));
}

/* Each line adds orders. */
void hoard(char **)
{
	leak_invoices();
	add_orders(1000);
	static_cast<shop::Order *>(shop::orders[0])->note = show("note", calloc(1, 200));
	show("order", shop::orders[0]);
	add_mapped();
	for (int i = 0; i < 3; i++)
		start(sell_tickets);
	churn_once();
	for (rest(); !feof(stdin); rest())
		add_orders(100);
}

KEEP void *fresh(const char *name)
{
	return show(name, calloc(1, 88));
}

KEEP void *hold_on_stack(void *)
{
	pthread_setname_np(pthread_self(), "holder");
	void *volatile basket = fresh("stack");
	park();
	return basket;
}

void *hold_in_register(void *)
{
	fresh("register");
	scrub();
	const volatile uintptr_t *inverse = &shown[shown_count - 1].inverse;
	sem_post(&done);
	__asm__ volatile("mov (%0), %%r13; not %%r13\n1: mov %1, %%eax; syscall; jmp 1b" ::"r"(inverse),
			 "i"(SYS_pause)
			 : "r13", "rax", "rcx", "r11");
	return nullptr;
}

KEEP void hold_in_handler(int)
{
	void *volatile in_handler = fresh("handler");
	park();
	(void)in_handler;
}

void *hold_on_other_stack(void *)
{
	stack_t stack = { calloc(1, 100 * KIB), 0, 100 * KIB };
	struct sigaction action = {};
	action.sa_handler = hold_in_handler;
	action.sa_flags = SA_ONSTACK;
	sigaltstack(&stack, nullptr);
	sigaction(SIGUSR1, &action, nullptr);
	void *volatile interrupted = fresh("interrupted");
	raise(SIGUSR1);
	return interrupted;
}

KEEP void hold_per_thread()
{
	pthread_key_t key;
	shop::session = fresh("thread-local");
	pthread_key_create(&key, nullptr);
	pthread_setspecific(key, fresh("specific"));
}

/* Leaves a pointer in the dead part of the stack. */
KEEP void forget_deep()
{
	void *volatile frame[8 * KIB];
	frame[0] = fresh("dead-frame");
	(void)frame[0];
}

void *hold_in_storage(void *)
{
	forget_deep();
	hold_per_thread();
	park();
}

KEEP void hold_in_memory(size_t reserved)
{
	shop::cache.entry = fresh("global");
	keep((char *)fresh("interior") + 40);
	auto **outer = (void **)keep(calloc(1, 88));
	outer[10] = fresh("last-word");
	auto **mapped = (void **)keep(malloc(MIB));
	mapped[100000] = fresh("in-mapped");
	auto *far = (void **)mmap(nullptr, reserved, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	far[reserved / 2 / sizeof *far] = fresh("anonymous");
}

/* Only malloc's own pointers, and a freed block, lead to these. */
KEEP void leak_beside_free_memory()
{
	show("before-free", calloc(1, 2008));
	auto *volatile freed = (void *volatile *)malloc(2008);
	freed[100] = show("in-freed", calloc(1, 2008));
	show("before-top", calloc(1, 2008));
	free((void *)freed);
}

/* The argument is how many MiB it reserves. */
KEEP void roots(char **arguments)
{
	hold_in_memory(strtoul(arguments[0], nullptr, 10) * MIB);
	void *volatile in_main = fresh("main");
	for (auto *run : { hold_on_stack, hold_in_register, hold_on_other_stack, hold_in_storage })
		start(run);
	leak_beside_free_memory();
	rest();
	(void)in_main;
}

KEEP void add_links(long count)
{
	for (long i = 0; i < count; i++) {
		auto *link = new shop::Link;
		link->next = shop::chain;
		shop::chain = link;
		if (!i)
			show("tail", link);
	}
}

/* It answers each line. */
void many(char **arguments)
{
	add_links(strtol(arguments[0], nullptr, 10));
	while (!feof(stdin))
		rest();
}

/* With each line, one address has an object, then none, and then another. */
void reuse(char **)
{
	auto *link = (shop::Link *)keep(show("block", new shop::Link));
	rest();
	delete link;
	rest();
	keep(show("block", new shop::Ticket<3>));
	while (!feof(stdin))
		rest();
}

/* Frees all but a tenth, in no order, which makes one long fast bin. */
void thinned(char **arguments)
{
	size_t count = strtoul(arguments[0], nullptr, 10);
	shop::orders.resize(count);
	for (auto &item : shop::orders)
		item = new shop::Link;
	for (size_t i = 0; i < count - count / 10; i++)
		delete shop::orders[i * 7919 % count];
	rest();
}

/* More than one piece of an arena holds. */
void *fill_pieces(void *)
{
	for (int i = 0; i < 1500; i++) {
		keep(malloc(100 * KIB));
		keep(new shop::Ticket<1>);
	}
	park();
}

/* The program moves the break itself, or a mapping stands in its way. */
void scattered(char **arguments)
{
	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < 500; i++) {
			keep(malloc(3000));
			keep(new shop::Ticket<2>);
		}
		if (strcmp(arguments[0], "sbrk") == 0)
			*(void **)memset(sbrk(5000), 0x31, 5000) = round ? nullptr : fresh("behind-break");
		else if (!round)
			(void)!mmap(sbrk(0), 4 * KIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
				    0);
	}
	start(fill_pieces);
	rest();
}

/* Harms its own heap, after which it calls malloc no more. */
void corrupt(char **arguments)
{
	const char *how = arguments[0];
	add_orders(100);
	auto *volatile victim = (volatile uintptr_t *)show("victim", malloc(2008));
	*(void *volatile *)keep(malloc(2008)) = show("held-from-beyond", shop::orders[0]);
	shop::orders[0] = nullptr;
	auto *volatile small = (volatile uintptr_t *)malloc(56);
	auto *volatile mapped = (volatile uintptr_t *)malloc(MIB);
	free((void *)small);
	if (strcmp(how, "overflow") == 0)
		victim[251] = 0x4141414141414140;
	else if (strcmp(how, "zero") == 0)
		victim[251] = 0;
	else if (strcmp(how, "loop") == 0)
		small[0] ^= (uintptr_t)small;
	else if (strcmp(how, "stray") == 0)
		small[0] = 0x4141414141414140;
	else if (strcmp(how, "mapped") == 0)
		mapped[-1] = 0;
	rest();
	_exit(0);
}

/* Rewrites a list of freed blocks as glibc kept it before 2.32. */
void plain(char **)
{
	volatile uintptr_t *volatile blocks[6];
	for (auto &block : blocks)
		block = (uintptr_t *)malloc(104);
	for (int i = 0; i < 5; i++) {
		free((void *)blocks[i]);
		*blocks[i] = i ? (uintptr_t)blocks[i - 1] : 0;
	}
	rest();
	_exit(0);
}

[[noreturn]] void *churn_for_ever(void *)
{
	void *volatile blocks[256] = {};
	sem_post(&done);
	for (uint32_t random = 1;; random = random * 1664525 + 1013904223) {
		free(blocks[random >> 24]);
		blocks[random >> 24] = calloc(1, (size_t)16 << (random >> 8) % 9);
	}
}

/* The argument is the number of other threads. */
void busy(char **arguments)
{
	add_orders(1000);
	for (long i = strtol(arguments[0], nullptr, 10); i > 0; i--)
		start(churn_for_ever);
	say("ready");
	churn_for_ever(nullptr);
}
} // namespace

int main(int, char **argv)
{
	static const mode modes[] = { { "hoard", hoard },	  { "roots", roots },
				      { "many", many },		  { "thinned", thinned },
				      { "scattered", scattered }, { "corrupt", corrupt },
				      { "busy", busy },		  { "plain", plain },
				      { "reuse", reuse },	  { nullptr, nullptr } };
	static char buffer[BUFSIZ]; /* so that to print changes no population */
	setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
	setvbuf(stdin, nullptr, _IONBF, 0);
	sem_init(&done, 0, 0);
	return run_mode(modes, argv);
}
