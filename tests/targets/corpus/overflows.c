/* Recursions that never end. */
#include <pthread.h>
#include <stdio.h>

#include "corpus.h"

struct node {
	struct node *volatile parent;
};

static void print_path(const struct node *node)
{
	char part[32];
	snprintf(part, sizeof part, "/%d", sink); /* the stack often ends in here */
	if (node->parent)
		print_path(node->parent);
	sink += part[1];
}

static void follow_cyclic_parent(void)
{
	struct node node = { &node };
	print_path(&node);
}

static void parse_value(int depth);

static void parse_element(int depth)
{
	parse_value(depth + 1);
	sink++;
}

static void parse_array(int depth)
{
	if (one)
		parse_element(depth);
	sink += depth;
}

static void parse_value(int depth)
{
	if (!zero)
		parse_array(depth);
	sink--;
}

static void parse_endless_arrays(void)
{
	parse_value(0);
}

static void include_file(unsigned seed);

static void expand_macro(unsigned seed, unsigned left)
{
	if (left)
		expand_macro(seed, left - 1);
	else
		include_file(seed * 1103515245 + 12345);
	sink++;
}

/* Each round holds an inner recursion of another length. */
static void include_file(unsigned seed)
{
	if (one)
		expand_macro(seed, 20 + (seed >> 16) % 150);
	sink--;
}

static void include_itself(void)
{
	include_file((unsigned)variant);
}

static void on_change(void);
static void (*volatile listener)(void) = on_change;

static void set_property(void)
{
	listener();
	sink++;
}

static void on_change(void)
{
	if (one)
		set_property();
	sink--;
}

static void *watch_properties(void *argument)
{
	set_property();
	return argument;
}

static void notify_in_thread(void)
{
	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, (size_t)(1 + variant) * 65536);
	pthread_create(&thread, &attributes, watch_properties, NULL);
	pthread_join(thread, NULL);
}

static void take_huge_frame(void)
{
	volatile char image[(size_t)16 << 20];
	image[zero] = 1;
	sink = image[zero];
}

const struct bug overflows[] = {
	BUG(follow_cyclic_parent), BUG(parse_endless_arrays), BUG(include_itself),
	BUG(notify_in_thread),	   BUG(take_huge_frame),      { 0 },
};
