/*
 * Fails the Nth allocation or write of this program, whichever library makes it. It stands in front of
 * AddressSanitizer's allocator. For one source file of a program with one thread.
 */
#pragma once

#include <errno.h>
#include <sys/syscall.h>

#include "tests/unit/support.h"

enum fault_kind {
	ALLOCATION = 1,
	WRITE
};

/* The one after `skip` others of its kind fails, and with `persists` so do all later ones. */
struct fault {
	enum fault_kind kind;
	bool persists;
	long skip;
};

static struct fault armed;
static bool has_struck;

static inline void arm(struct fault fault)
{
	has_struck = false;
	armed = fault;
}

/* Whether the fault was reached. */
static inline bool disarm(void)
{
	armed.kind = 0;
	return has_struck;
}

/* The loader allocates before the sanitizers are ready. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))

EARLY static bool strikes(enum fault_kind kind, int error)
{
	if (armed.kind != kind || (has_struck ? !armed.persists : armed.skip-- > 0))
		return false;
	errno = error;
	return has_struck = true;
}

// NOLINTBEGIN(clang-diagnostic-reserved-*,readability-inconsistent-declaration-parameter-name)
void *__interceptor_malloc(size_t size);
void *__interceptor_calloc(size_t count, size_t size);
void *__interceptor_realloc(void *memory, size_t size);
char *__interceptor_strdup(const char *text);

EARLY void *malloc(size_t size)
{
	return strikes(ALLOCATION, ENOMEM) ? NULL : __interceptor_malloc(size);
}

EARLY void *calloc(size_t count, size_t size)
{
	return strikes(ALLOCATION, ENOMEM) ? NULL : __interceptor_calloc(count, size);
}

EARLY void *realloc(void *memory, size_t size)
{
	return strikes(ALLOCATION, ENOMEM) ? NULL : __interceptor_realloc(memory, size);
}

EARLY char *strdup(const char *text)
{
	return strikes(ALLOCATION, ENOMEM) ? NULL : __interceptor_strdup(text);
}

/* A write that fails leaves half of its bytes behind. */
ssize_t write(int fd, const void *data, size_t size)
{
	bool fails = fd > STDERR_FILENO && strikes(WRITE, ENOSPC);
	ssize_t count = syscall(SYS_write, fd, data, fails ? size / 2 : size);
	return fails ? -1 : count;
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
	bool fails = strikes(WRITE, ENOSPC);
	ssize_t count = syscall(SYS_pwrite64, fd, data, fails ? size / 2 : size, offset);
	return fails ? -1 : count;
}

int renameat(int from_dir, const char *from, int to_dir, const char *to)
{
	return strikes(WRITE, EIO) ? -1 : (int)syscall(SYS_renameat, from_dir, from, to_dir, to);
}

/* No power is cut here, so these need not wait for the disk. */
int fdatasync(int fd FS_UNUSED)
{
	return strikes(WRITE, EIO) ? -1 : 0;
}

int fsync(int fd FS_UNUSED)
{
	return strikes(WRITE, EIO) ? -1 : 0;
}
// NOLINTEND(clang-diagnostic-reserved-*,readability-inconsistent-declaration-parameter-name)
