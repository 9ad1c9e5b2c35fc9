// Variables of every kind that is shown, in frames that wait for a line.
#include <cstdint>
#include <string>

#include "target.h"

#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline))
#endif

enum colour {
	RED,
	GREEN = 5,
	BELOW = -2
};
enum class narrow : uint8_t {
	HIGH = 200
};
typedef const volatile unsigned short port_t;
struct point {
	int x, y;
};

static volatile long sink;
static volatile int one = 1;

// Makes the compiler keep a value until here, wherever it likes.
#define USE(value) __asm__ volatile("" : : "g"(value) : "memory")

extern "C" {

OPAQUE void rest(void)
{
	say("ready");
	await_line();
	sink++;
}

// At -O2 the first survives the call in a register, the second nowhere, and the third only in the caller.
OPAQUE long scarce(long kept, long lost, long passed)
{
	const int constant = -42;
	long derived = kept * 3 + 1;
	sink = lost + passed + derived + constant;
	rest();
	return kept + sink;
}

static inline __attribute__((always_inline)) void inlined(int inner_argument)
{
	int inner_local = inner_argument + one;
	USE(scarce(1000 + one, sink ^ 77, 555));
	USE(inner_local);
	USE(inner_argument);
}

OPAQUE void scopes(int level)
{
	int outer = level + 1, hidden = 1;
	{
		int ended = level + one;
		USE(ended);
	}
	for (int round = 3 * one; round < 4 * one; round++) {
#pragma GCC diagnostic ignored "-Wshadow"
		int hidden = 2 * one;
		inlined(70 + one);
		USE(hidden);
	}
	{
		int later = level - one;
		USE(later);
	}
	USE(outer);
	USE(hidden);
}

OPAQUE void strings(const char *literal, const std::string &referred, int &counter)
{
	char array[16] = "on the stack", *heap = strdup("on the heap"), *none = nullptr, *wild = (char *)16;
	const char *odd = "a\"b\\\n\033\377\303\251";
	char unended[3] = { 'a', 'b', 'c' };
	std::string brief = "brief", lengthy(100000, 'x');
	const char *endless = lengthy.c_str();
	const void *all[] = { &array, &heap, &none, &wild, &odd, &unended, &brief, &lengthy, &endless };
	USE(all);
	scopes(10 * one);
	USE(all);
	USE(literal);
	USE(&referred);
	USE(&counter);
	free(heap);
}

OPAQUE void scalars(int negative, unsigned long long huge, bool flag, double ratio)
{
	static int calls = 7;
	char letter = 'A';
	signed char tiny = -3;
	port_t port = 8080;
	float third = 1.0F / 3;
	long double precise = 2.5L;
	colour named = BELOW, unnamed = (colour)3;
	narrow small = narrow::HIGH;
	point place = { 1, 2 }, *pointer = &place;
	int numbers[2] = { 3, 4 }, counter = 12;
	const volatile void *all[] = { &calls, &letter,	 &tiny,	 &port,	   &third,  &precise,
				       &named, &unnamed, &small, &pointer, &numbers };
	USE(all);
	strings("a literal", std::string("by reference"), counter);
	USE(all);
	sink = negative + (long)huge + flag + (long)ratio;
}

// Never calls anything, so its variables stay in scratch registers.
OPAQUE void spin(long scratch, double real)
{
	for (;;)
		__asm__ volatile("pause" : : "c"(scratch), "x"(real));
}
}

int main(int argc, char **)
{
	if (argc > 1) {
		say("ready");
		spin(31337 * one, 0.75 * one);
	}
	scalars(-7 * one, 18446744073709551615ULL * one, one, 0.1 * one);
	return 0;
}
