/*
 * impostor THREAD-NAME MESSAGE: spins and throws until it reads a line, and then dies of its exception. The
 * test overwrites the two long names in a copy of the executable with bytes that no compiler would take.
 */
#include <stdexcept>
#include <string>
#include <sys/prctl.h>
#include <thread>
#include <unistd.h>
#include <vector>

#include "target.h"

struct Exception_name_that_the_test_overwrites_with_all_that_is_hostile : std::runtime_error {
	using runtime_error::runtime_error;
};
using Hostile = Exception_name_that_the_test_overwrites_with_all_that_is_hostile;

namespace warehouse_inventory_replication
{
template <typename Rows> struct Ledger {
	KEEP static void reconcile(const Rows &)
	{
		SPIN(1000000);
	}
};
} // namespace warehouse_inventory_replication
using Rows = std::vector<std::pair<std::string, double>>;

extern "C" KEEP void function_name_that_the_test_overwrites_with_all_that_is_hostile_(const char *message,
										      bool waits)
{
	if (waits)
		await_line();
	SPIN(2000000);
	warehouse_inventory_replication::Ledger<Rows>::reconcile({});
	throw Hostile(message);
}

static void work(const char *name, const char *message)
{
	prctl(PR_SET_NAME, name);
	std::vector<Hostile> *kept = new std::vector<Hostile>;
	for (;; usleep(10000)) {
		try {
			function_name_that_the_test_overwrites_with_all_that_is_hostile_(message, false);
		} catch (const Hostile &caught) {
			if (kept->empty()) {
				kept->push_back(caught);
				say("ready");
			}
		}
	}
}

// NOLINTNEXTLINE(bugprone-exception-escape): that is how it dies
int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	prctl(PR_SET_NAME, argv[1]);
	std::thread(work, argv[1], argv[2]).detach();
	function_name_that_the_test_overwrites_with_all_that_is_hostile_(argv[2], true);
}
