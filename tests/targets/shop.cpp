// A deep C++ program: templates, lambdas, virtual calls and the standard library, under frames that can
// throw.
#include <functional>
#include <map>
#include <stdexcept>
#include <string>

#include "target.h"

namespace shop
{

std::map<std::string, long> stock;

KEEP void reserve(const std::string &item, int count)
{
	if (count < 0)
		throw std::invalid_argument(item);
	for (int i = 0; i < 64; i++)
		stock[item + std::to_string(i)] += count;
	SPIN(4000);
}

struct Handler {
	virtual ~Handler() = default;
	virtual void handle(const std::function<void()> &work) = 0;
};

template <int Depth> class Middleware : public Handler
{
	Middleware<Depth - 1> inner;
	Handler *volatile next = &inner;

      public:
	KEEP void handle(const std::function<void()> &work) override
	{
		const std::string scope = "layer " + std::to_string(Depth);
		next->handle(work);
	}
};

template <> struct Middleware<0> : Handler {
	KEEP void handle(const std::function<void()> &work) override
	{
		work();
	}
};

} // namespace shop

// With an argument, the first request throws.
int main(int argc, char ** /*argv*/) // NOLINT(bugprone-exception-escape)
{
	shop::Middleware<28> pipeline;
	for (;;)
		pipeline.handle([argc] { shop::reserve("a long enough item name ", argc > 1 ? -1 : 1); });
}
