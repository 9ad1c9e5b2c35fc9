#include "agent/core/budget.h"

#include <fcntl.h>

#include "common/base/clock.h"

#define LOCK_FILE "handlers"
#define WAIT_MAX (5 * FS_SECOND)

enum {
	SHARE_COUNT = 64,
	POLL_MICROSECONDS = 20000
};

/* 376 MB in all. A lone crash gets the first. */
static size_t size_of_share(int share)
{
	return share == 0 ? 256 * FS_MIB : share <= 4 ? 16 * FS_MIB : 950 * FS_KIB;
}

/* Each share is a lock on one byte, which ends with its holder. */
size_t fs_core_budget_claim(int state, int *ret_lock)
{
	*ret_lock = openat(state, LOCK_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (*ret_lock < 0)
		return size_of_share(1);
	for (int64_t deadline = fs_clock_boot() + WAIT_MAX; fs_clock_boot() < deadline;
	     usleep(POLL_MICROSECONDS))
		for (int share = 0; share < SHARE_COUNT; share++)
			if (fcntl(*ret_lock, F_OFD_SETLK,
				  &(struct flock){ .l_type = F_WRLCK, .l_start = share, .l_len = 1 }) == 0)
				return size_of_share(share);
	return 0;
}
