#include "common/base/watchdog.h"

#include <errno.h>
#include <signal.h>
#include <time.h>

static timer_t timer;
static int64_t allowed; /* 0 while it is not running */
static int64_t last_fed;

struct fs_error *fs_watchdog_start(int64_t timeout)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	if (timer_create(CLOCK_MONOTONIC, &event, &timer) < 0)
		return fs_error_os(errno, "create the watchdog's timer");
	allowed = timeout;
	last_fed = 0;
	fs_watchdog_feed();
	return NULL;
}

void fs_watchdog_feed(void)
{
	int64_t now = fs_clock_boot();
	if (!allowed || (last_fed && now - last_fed < 100 * FS_MILLISECOND))
		return;
	last_fed = now;
	timer_settime(timer, 0,
		      &(struct itimerspec){ .it_value = { allowed / FS_SECOND, allowed % FS_SECOND } }, NULL);
}

void fs_watchdog_stop(void)
{
	if (allowed)
		timer_delete(timer);
	allowed = 0;
}
