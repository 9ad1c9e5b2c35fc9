/*
 * A real bug for a stock nginx, loaded with LD_PRELOAD: a request for a file named "crash" writes through a
 * null pointer in the worker that serves it. The quick start and the tests use it.
 */
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

struct discount {
	int percent;
};

static struct discount *volatile current_discount;

__attribute__((noinline)) static void apply_discount(struct discount *discount)
{
	discount->percent = 10;
}

int open64(const char *path, int flags, ...) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
	va_list args;
	va_start(args, flags);
	int mode = flags & O_CREAT ? va_arg(args, int) : 0;
	va_end(args);
	const char *name = strrchr(path, '/');
	if (name && strcmp(name, "/crash") == 0)
		apply_discount(current_discount);
	return openat(AT_FDCWD, path, flags, mode);
}
