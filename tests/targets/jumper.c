/* Dies at the end of a chain of tail calls. Its argument picks the chain. */
#include <string.h>

#define APART __attribute__((noinline))

static volatile int sink, *volatile nowhere;

APART static void store(int value)
{
	*nowhere = value;
}

APART static void count(int value)
{
	sink += value;
}

APART static void round_up(int value)
{
	store(value | 1);
}

APART static void round_down(int value)
{
	store(value & ~1);
}

/* Only one of its two jumps can lead to store. */
APART static void book(int value)
{
	if (sink)
		count(value);
	else
		round_up(value + 2);
}

/* Both can. */
APART static void round_either_way(int value)
{
	if (sink)
		round_down(value);
	else
		round_up(value + 3);
}

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "certain") == 0)
		book(argc);
	else
		round_either_way(argc);
	return sink;
}
