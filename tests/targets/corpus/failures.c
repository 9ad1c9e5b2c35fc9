/* Bugs that the program or the C library notices. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "corpus.h"

static void reject_state(void)
{
	if (one)
		abort();
}

void withdraw(int balance, int amount);

void withdraw(int balance, int amount)
{
	assert(amount > 0);
	assert(amount <= balance);
	sink = balance - amount;
}

/* One caller for both assertions, so that only their text tells them apart. */
static void settle(int amount)
{
	withdraw(one, amount);
	sink++;
}

static void (*volatile settler)(int amount) = settle;

static void pay(int amount)
{
	settler(amount);
	sink++;
}

static void pay_nothing(void)
{
	pay(zero);
}

static void pay_too_much(void)
{
	pay(one + 1 + variant);
}

static void load_config(void)
{
	if (one)
		die("no config in run %d\n", variant);
}

static void bind_port(void)
{
	if (!zero)
		die("port %d is taken\n", 8000 + variant);
}

static void open_index(void)
{
	if (one)
		log_fatal("the index is damaged\n");
}

static void replay_journal(void)
{
	if (!zero)
		log_fatal("the journal is damaged\n");
}

static void grow_table(void)
{
	sink = *(char *)xcalloc(1, too_much);
}

static void grow_buffer(void)
{
	sink = *(char *)xcalloc(too_much, 1) + 1;
}

static void count_seats(void)
{
	CHECK(zero > 0);
	sink++;
}

static void count_rooms(void)
{
	CHECK(one < 0);
	sink++;
}

/* The size decides which of the allocator's checks notices, and in what words. */
static void release_twice(void)
{
	void *volatile block = malloc(variant % 2 ? 24 : 4000), *volatile fence = malloc(24);
	free(block);
	free(block);
	free(fence);
}

static void release_inside(void)
{
	char *block = calloc(1, 64);
	xfree(block + one);
	sink++;
}

static void release_static(void)
{
	static _Alignas(16) char pool[64];
	xfree(pool + 16 + zero);
	sink++;
}

static void overrun_heap(void)
{
	static char *volatile block;
	block = malloc(60000);
	memset(block, 0xff, 60000 + 32 * (size_t)one);
	free(block);
	sink++;
}

/* It reaches the canary, and stops short of the return address. */
static void overrun_stack(void)
{
	char name[24];
	volatile char *volatile at = name;
	for (size_t i = 0; i <= sizeof name; i++)
		at[i] = 'x';
}

const struct bug failures[] = {
	BUG(reject_state),
	BUG(pay_nothing),
	BUG(pay_too_much),
	BUG(load_config),
	BUG(bind_port),
	BUG(open_index),
	BUG(replay_journal),
	BUG(grow_table),
	BUG(grow_buffer),
	BUG(count_seats),
	BUG(count_rooms),
	BUG(release_twice),
	BUG(release_inside),
	BUG(release_static),
	BUG(overrun_heap),
	BUG(overrun_stack),
	{ 0 },
};
