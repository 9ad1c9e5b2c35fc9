// The shop of the walk-throughs. Its later release parses its rules for each request. With the argument
// "leak" it never lets a session go, and a line on its input puts a category below itself.
#include <array>
#include <memory>
#include <pthread.h>
#include <thread>
#include <unistd.h>
#include <vector>

#include "target.h"

namespace shop
{

class Session
{
	[[gnu::unused]] std::array<long, 120> basket{};

      public:
	virtual ~Session() = default;
};

struct Category {
	const Category *volatile parent; // NOLINT(misc-non-private-member-variables-in-classes)
	KEEP int depth() const;
};

Category all_goods{ nullptr }, shoes{ &all_goods };
std::vector<std::unique_ptr<Session>> sessions;

KEEP int count_ancestors(const Category &category) // NOLINT(misc-no-recursion)
{
	const Category *parent = category.parent;
	return parent ? parent->depth() + 1 : 0;
}

int Category::depth() const // NOLINT(misc-no-recursion)
{
	return count_ancestors(*this);
}

KEEP void parse_rules()
{
	SPIN(150000);
}

KEEP void apply_coupons()
{
#ifdef LATER
	parse_rules();
#endif
	SPIN(20000);
}

KEEP void price_basket()
{
	apply_coupons();
	SPIN(50000);
}

KEEP void render_page()
{
	SPIN(80000 + shoes.depth());
}

KEEP void handle_request(bool leaks)
{
	if (!leaks)
		sessions.clear();
	sessions.push_back(std::make_unique<Session>());
	price_basket();
	render_page();
}

KEEP void serve(bool leaks)
{
	pthread_setname_np(pthread_self(), "worker");
	for (;;) {
		handle_request(leaks);
		usleep(200);
	}
}

} // namespace shop

int main(int argc, char ** /*argv*/)
{
	std::thread worker(shop::serve, argc > 1);
	say("ready");
	await_line();
	shop::all_goods.parent = &shop::shoes;
	worker.join();
}
