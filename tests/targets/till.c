/* A program to strip. Its work and its bugs lie in functions that are inlined. */
#include <string.h>

#define INLINED static inline __attribute__((always_inline))
#if __has_attribute(noipa)
#define CALLED static __attribute__((noipa))
#else
#define CALLED static __attribute__((noinline))
#endif

static int *volatile nowhere;
static volatile unsigned total;

INLINED void add_tax(void)
{
	for (unsigned i = 0; i < 1000000; i++)
		total += i;
}

CALLED void ring_up(void)
{
	add_tax();
}

INLINED void write_price(void)
{
	*nowhere = 1; /* the price's fault */
}

INLINED void write_stock(void)
{
	nowhere[1] = 2;
}

CALLED void save_order(const char *how)
{
	if (strcmp(how, "stock") == 0)
		write_stock();
	else
		write_price(); /* the price's call */
	total++;
}

/* With sibling calls it leaves no frame. */
CALLED void check_out(const char *how)
{
	total++;
	save_order(how);
}

CALLED void descend(void);

INLINED void count_level(void) // NOLINT(misc-no-recursion)
{
	if (!nowhere)
		descend();
	total++;
}

CALLED void descend(void) // NOLINT(misc-no-recursion)
{
	count_level();
}

int main(int argc, char **argv)
{
	while (argc < 2 && !nowhere)
		ring_up();
	if (strcmp(argv[1], "overflow") == 0)
		descend();
	check_out(argv[1]);
	return (int)total;
}
