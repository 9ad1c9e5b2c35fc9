/* Functions that are on the way to a bug, but no longer on the stack when it strikes. */
#include "corpus.h"

void record_login(const char *user)
{
	log_info("user", user);
}

void record_visit(const char *path)
{
	log_info("path", path);
}

__attribute__((noinline)) static void credit(int *balance, int amount)
{
	*balance += amount;
}

void refund(int *balance)
{
	credit(balance, one);
}
