/* The native code that the C# programs call. */
#include <stdlib.h>

static volatile unsigned sink;

void native_burn(unsigned rounds)
{
	for (unsigned i = 0; i < rounds; i++)
		sink += i;
}

void native_call_back(void (*callback)(unsigned), unsigned rounds)
{
	callback(rounds);
}

void native_write(volatile int *where)
{
	*where = 1;
}

void native_abort(void)
{
	abort();
}

// NOLINTNEXTLINE(misc-no-recursion): it is to overflow
unsigned native_recurse(unsigned depth)
{
	volatile unsigned kept = depth;
	return depth == ~0U ? 0 : native_recurse(depth + 1) + kept;
}
