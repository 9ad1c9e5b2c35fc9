// Bugs of C++: templates, lambdas, virtual calls and exceptions.
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "corpus.h"

namespace shop
{

struct Stock {
	std::vector<int> levels;
	int reserve(size_t shelf);
	std::string label() const;
	const char *name = nullptr;
};

int Stock::reserve(size_t shelf)
{
	return levels.at(shelf);
}

// Its symbol has an ABI tag.
std::string Stock::label() const
{
	return std::string(1, *name);
}

template <typename Item> struct Slot {
	Item *item = static_cast<Item *>(nothing);

	void put(Item value)
	{
		*item = value;
	}
};

struct Declined {
	int code;
};

// It throws two types, which are two bugs.
void charge(int amount)
{
	if (amount < 0)
		throw std::invalid_argument("amount " + std::to_string(amount));
	throw Declined{ amount };
}

struct Carrier {
	Carrier()
	{
		announce();
	}
	virtual ~Carrier() = default;
	virtual int rate() = 0;

	void announce()
	{
		Carrier *volatile self = this;
		sink = self->rate();
	}
};

struct Post : Carrier {
	int rate() override
	{
		return 3;
	}
};

struct Link {
	std::unique_ptr<Link> next;
};

} // namespace shop

namespace
{

void index_past_end()
{
	sink = shop::Stock().reserve(variant);
}

void label_without_name()
{
	shop::Stock stock;
	stock.name = static_cast<const char *>(nothing);
	sink = stock.label()[0];
}

void fill_any_slot()
{
	if (variant % 2)
		shop::Slot<short>().put(1);
	else
		shop::Slot<double>().put(2);
}

void bill(int amount)
{
	shop::charge(amount);
	sink++;
}

void (*volatile biller)(int) = bill;

void close_sale(int amount)
{
	biller(amount);
	sink++;
}

void charge_negative()
{
	close_sale(-1 - variant);
}

void charge_declined()
{
	close_sale(variant);
}

void parse_bad_number()
{
	sink = std::stoi("x" + std::to_string(variant));
}

void throw_in_noexcept() noexcept
{
	if (one)
		throw std::runtime_error("late");
}

void call_pure_virtual()
{
	const shop::Post post;
}

void call_empty_function()
{
	std::function<void()> callback;
	if (zero)
		callback = [] { sink++; };
	callback();
}

void dispatch(const std::function<void(int)> &handler)
{
	handler(one);
	sink++;
}

void login_lambda()
{
	dispatch([](int user) { *static_cast<int *>(nothing) = user; });
}

void logout_lambda()
{
	dispatch([](int user) { sink = static_cast<int *>(nothing)[user]; });
}

void generic_lambda()
{
	const auto store = [](auto value) { *static_cast<decltype(value) *>(nothing) = value; };
	if (variant % 2)
		store(1);
	else
		store(2.5);
}

void lambda_in_thread()
{
	std::thread([] { *static_cast<int *>(nothing) = 3; }).join();
}

void forget_to_join()
{
	const std::thread worker([] {});
}

void push_to_null()
{
	static_cast<std::vector<int> *>(nothing)->push_back(variant + 1);
}

void size_of_null()
{
	sink = static_cast<int>(static_cast<std::vector<std::string> *>(nothing)->back().size());
}

void drop_long_list()
{
	auto head = std::make_unique<shop::Link>();
	for (int i = 0; i < 400000; i++)
		head = std::unique_ptr<shop::Link>(new shop::Link{ std::move(head) });
}

} // namespace

const struct bug object_bugs[] = {
	BUG(index_past_end),	BUG(label_without_name), BUG(fill_any_slot),
	BUG(charge_negative),	BUG(charge_declined),	 BUG(parse_bad_number),
	BUG(throw_in_noexcept), BUG(call_pure_virtual),	 BUG(call_empty_function),
	BUG(login_lambda),	BUG(logout_lambda),	 BUG(generic_lambda),
	BUG(lambda_in_thread),	BUG(forget_to_join),	 BUG(push_to_null),
	BUG(size_of_null),	BUG(drop_long_list),	 {},
};
