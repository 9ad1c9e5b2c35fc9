// Throws C++ exceptions, and catches some. With WAIT set in the environment it first waits for a line.
#include <exception>
#include <stdexcept>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#include "target.h"

namespace shop
{

volatile int one = 1;

struct OutOfStock : std::runtime_error {
	using std::runtime_error::runtime_error;
};

struct Declined {
};

KEEP void reserve(long item)
{
	if (one)
		throw OutOfStock("item " + std::to_string(item));
}

KEEP void restock(long item)
{
	if (one)
		throw OutOfStock("supplier of " + std::to_string(item));
}

KEEP void charge(long /*item*/)
{
	if (one)
		throw Declined();
}

KEEP void look_up(long item)
{
	const std::vector<int> shelf(static_cast<size_t>(one));
	one = shelf.at(static_cast<size_t>(item) + 1);
}

// Deeper than what the count of a throw copies.
// NOLINTNEXTLINE(misc-no-recursion)
KEEP void route(int layers, void (*work)(long), long item)
{
	volatile char scratch[128] = "";
	layers ? route(layers - 1, work, item) : work(item);
	scratch[0] = scratch[1];
}

KEEP void serve(void (*work)(long), long times)
{
	for (long item = 0; item < times; item++) {
		try {
			route(40, work, item);
		} catch (...) {
			one = 1;
		}
	}
}

// NOLINTNEXTLINE(bugprone-exception-escape)
KEEP void promise_nothing() noexcept
{
	reserve(7);
}

} // namespace shop

namespace
{

// 300 from reserve, on two threads and in a child; 40, 20 and 10 from the others.
void mixed(char ** /*arguments*/)
{
	shop::serve(shop::restock, 40);
	if (fork() == 0) {
		shop::serve(shop::reserve, 100);
		_exit(0);
	}
	std::thread other(shop::serve, shop::reserve, 100);
	shop::serve(shop::reserve, 100);
	other.join();
	wait(nullptr);
	shop::serve(shop::charge, 20);
	shop::serve(shop::look_up, 10);
}

void storm(char **arguments)
{
	shop::serve(shop::reserve, strtol(arguments[0], nullptr, 10));
	say("done");
	await_line();
}

void uncaught(char ** /*arguments*/)
{
	shop::serve(shop::charge, 3);
	shop::reserve(7);
}

void uncaught_in_thread(char ** /*arguments*/)
{
	std::thread(shop::look_up, 4).join();
}

void uncaught_in_handler(char ** /*arguments*/)
{
	try {
		shop::reserve(7);
	} catch (const shop::OutOfStock &) {
		shop::charge(7);
	}
}

void rethrown(char ** /*arguments*/)
{
	std::exception_ptr kept;
	try {
		shop::restock(7);
	} catch (...) {
		kept = std::current_exception();
	}
	std::rethrow_exception(kept);
}

void in_noexcept(char ** /*arguments*/)
{
	shop::promise_nothing();
}

void text(char ** /*arguments*/)
{
	throw "no such shelf"; // NOLINT(misc-throw-by-value-catch-by-reference)
}

void abort_in_handler(char ** /*arguments*/)
{
	try {
		shop::reserve(7);
	} catch (const shop::OutOfStock &) {
		abort();
	}
}

void abort_afterwards(char ** /*arguments*/)
{
	shop::serve(shop::reserve, 3);
	std::terminate();
}

} // namespace

int main(int /*argc*/, char **argv)
{
	static const mode modes[] = {
		{ "mixed", mixed },
		{ "storm", storm },
		{ "uncaught", uncaught },
		{ "uncaught_in_thread", uncaught_in_thread },
		{ "uncaught_in_handler", uncaught_in_handler },
		{ "rethrown", rethrown },
		{ "in_noexcept", in_noexcept },
		{ "text", text },
		{ "abort_in_handler", abort_in_handler },
		{ "abort_afterwards", abort_afterwards },
		{ nullptr, nullptr },
	};
	if (getenv("WAIT"))
		say("ready");
	// Until the test sees a throw counted, it cannot know that counting has begun.
	while (getenv("WAIT") && getchar() == 'p') {
		try {
			throw 0;
		} catch (int) {
			shop::one = 1;
		}
	}
	return run_mode(modes, argv);
}
