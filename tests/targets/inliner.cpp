// Dies at the bottom of a chain of calls to every kind of function. Optimised, each is inlined into the next.
#include <cstdlib>
#include <iosfwd>
#include <string>

#ifdef __OPTIMIZE__
#define FOLDED __attribute__((always_inline))
#else
#define FOLDED
#endif

static volatile int *volatile nowhere;

typedef struct {
	int cents;
} price_t;

extern "C" inline FOLDED void store(int value)
{
	*nowhere = value;
}

static inline FOLDED void post(const price_t *price, size_t count, void (*done)(int), const char (&code)[4])
{
	store(price->cents + static_cast<int>(count) + !done + code[0]);
}

namespace shop
{

enum class Size : short {
	small
};

namespace
{

struct Till {
	FOLDED Till(const std::string &item, std::ostream *log, const Size size)
	{
		const price_t price{ static_cast<int>(item.size()) + !log + static_cast<int>(size) };
		post(&price, 1, nullptr, "EUR");
	}

	FOLDED static void ring(std::string &&item)
	{
		const Till till(item, nullptr, Size::small);
	}
};

template <typename Number> struct Basket {
	FOLDED void operator+=(Number count) const
	{
		Till::ring(std::string(count, 'x'));
	}
};

} // namespace

struct Order {
	template <typename Number> FOLDED void add(Number count) const
	{
		Basket<Number>() += count;
	}
};

__attribute__((noinline)) void checkout(int count)
{
	const auto twice = [](int number) { return 2 * number; };
	const auto fill = [&](int extra)
				  FOLDED { Order().add(static_cast<unsigned long>(twice(count)) + extra); };
	fill(1);
}

} // namespace shop

int main(int argc, char ** /*argv*/)
{
	shop::checkout(argc);
	return EXIT_FAILURE;
}
