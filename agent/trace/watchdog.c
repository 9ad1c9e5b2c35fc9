#include "agent/trace/watchdog.h"

#include <errno.h>
#include <signal.h>
#include <time.h>

static timer_t timer;
static int64_t last_fed;

struct fs_error *fs_watchdog_start(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	if (timer_create(CLOCK_MONOTONIC, &event, &timer) < 0)
		return fs_error_os(errno, "create the watchdog's timer");
	fs_watchdog_feed();
	return NULL;
}

void fs_watchdog_feed(void)
{
	int64_t now = fs_clock_boot();
	if (last_fed && now - last_fed < 100 * FS_MILLISECOND)
		return;
	last_fed = now;
	timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_sec = FS_WATCHDOG_TIMEOUT / FS_SECOND },
		      NULL);
}
