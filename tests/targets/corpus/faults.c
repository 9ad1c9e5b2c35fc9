/* Bugs that the processor notices. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "corpus.h"

struct order {
	int total, count;
	struct order *next;
	void (*on_paid)(struct order *order);
};

static void set_total(struct order *order, int total)
{
	order->total = total;
}

static void null_write(void)
{
	set_total(nothing, one);
}

static int sum_orders(const struct order *order, int count)
{
	int sum = 0;
	for (; count--; order = order->next)
		sum += order->total;
	return sum;
}

static void walk_past_list(void)
{
	struct order only = { .total = 5, .next = nothing };
	sink = sum_orders(&only, one + 1);
}

static void write_to_literal(void)
{
	volatile char *volatile greeting = (char *)"hello";
	greeting[zero] = 'H';
}

static void read_unmapped(void)
{
	int *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	munmap(page, 4096);
	sink = page[zero];
}

static void read_past_file(void)
{
	int *page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
	sink = page[zero];
}

static int average(int sum, int count)
{
	return sum / count;
}

static void divide_by_zero(void)
{
	sink = average(sink + 7, zero);
}

static void divide_least_integer(void)
{
	sink = (-2147483647 - one) % -one;
}

static void reach_trap(void)
{
	if (one)
		__builtin_trap();
}

static void leave_breakpoint(void)
{
	raise(SIGTRAP);
	sink++;
}

static void measure_null(void)
{
	sink = (int)strlen(nothing);
}

static void copy_to_null(void)
{
	static char source[512];
	memcpy(nothing, source, 100 + 100 * (size_t)(variant % 4));
	sink++;
}

static void print_wild_string(void)
{
	char line[64];
	sink = snprintf(line, sizeof line, "%d: %s", one, (char *)nothing + 16);
}

static void close_null_file(void)
{
	sink = fclose(nothing);
}

static int compare_totals(const void *a, const void *b)
{
	return (*(struct order *const *)a)->total - (*(struct order *const *)b)->total;
}

static void sort_with_null(void)
{
	struct order order = { 0 }, *orders[] = { &order, &order, &order, &order };
	orders[variant % 4] = nothing;
	qsort(orders, 4, sizeof(void *), compare_totals);
}

static void call_null_hook(void)
{
	struct order order = { .on_paid = nothing };
	order.on_paid(&order);
}

static void call_wild_hook(void)
{
	struct order order = { .on_paid =
				       (void (*)(struct order *))((char *)nothing + 0x4000 + 16 * variant) };
	order.on_paid(&order);
}

static void call_data(void)
{
	((void (*)(void))calloc(1, 64))();
	sink++;
}

/* Two bugs that an optimiser puts into one function. */
static void apply_coupon(struct order *order)
{
	order->total -= 5;
}

static void add_item(struct order *order)
{
	order->count++;
}

static void route_command(int command)
{
	if (command == 'c')
		apply_coupon(nothing);
	else
		add_item(nothing);
}

static void (*volatile router)(int command) = route_command;

static void read_command(int command)
{
	router(command);
	sink++;
}

static void (*volatile reader)(int command) = read_command;

static void run_session(int command)
{
	reader(command);
	sink--;
}

static void (*volatile session)(int command) = run_session;

static void coupon_command(void)
{
	session('c');
}

static void item_command(void)
{
	session('i');
}

static void post_ledger(struct order *order)
{
	order->next->count = one;
}

static void (*volatile poster)(struct order *order) = post_ledger;

/* It is called through a pointer, and ends in the call that fails. */
static void forward_to_ledger(void)
{
	poster(nothing);
}

static void refund_null_order(void)
{
	refund(nothing);
	sink++;
}

static void raise_again(int number)
{
	signal(number, SIG_DFL);
	raise(number);
}

static void fault_then_raise(void)
{
	signal(SIGSEGV, raise_again);
	*(volatile int *)nothing = 1;
}

static void divide_then_raise(void)
{
	signal(SIGFPE, raise_again);
	sink = one / zero;
}

static void report_and_stop(int number)
{
	die("signal %d\n", number);
}

static void fault_then_die(void)
{
	signal(SIGSEGV, report_and_stop);
	*(volatile int *)nothing = 2;
}

static void *send_receipt(void *order)
{
	return ((struct order *)order)->next;
}

static void fault_in_thread(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, send_receipt, nothing);
	pthread_join(thread, NULL);
}

static void copy_null_name(void)
{
	sink = *xstrdup(nothing);
}

static void copy_null_city(void)
{
	sink = xstrdup(nothing)[1];
}

static void note_null_user(void)
{
	record_login(nothing);
	sink++;
}

static void note_null_path(void)
{
	record_visit(nothing);
	sink++;
}

const struct bug faults[] = {
	BUG(null_write),	   BUG(walk_past_list),	   BUG(write_to_literal),
	BUG(read_unmapped),	   BUG(read_past_file),	   BUG(divide_by_zero),
	BUG(divide_least_integer), BUG(reach_trap),	   BUG(leave_breakpoint),
	BUG(measure_null),	   BUG(copy_to_null),	   BUG(print_wild_string),
	BUG(close_null_file),	   BUG(sort_with_null),	   BUG(call_null_hook),
	BUG(call_wild_hook),	   BUG(call_data),	   BUG(coupon_command),
	BUG(item_command),	   BUG(forward_to_ledger), BUG(refund_null_order),
	BUG(fault_then_raise),	   BUG(divide_then_raise), BUG(fault_then_die),
	BUG(fault_in_thread),	   BUG(copy_null_name),	   BUG(copy_null_city),
	BUG(note_null_user),	   BUG(note_null_path),	   BUG(cache_start),
	BUG(codec_start),	   BUG(queue_start),	   { 0 },
};
