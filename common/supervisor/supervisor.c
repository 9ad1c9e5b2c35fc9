#include "common/supervisor/supervisor.h"

#include <stdlib.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "common/base/log.h"

enum {
	FEEDINGS_PER_TIMEOUT = 4
};

struct fs_supervisor fs_supervisor_find(void)
{
	const char *started = getenv("SYSTEMD_EXEC_PID");
	uint64_t microseconds = 0;
	if (!getenv("NOTIFY_SOCKET") || (started && strtol(started, NULL, 10) != getpid()))
		return (struct fs_supervisor){ 0 };
	if (sd_watchdog_enabled(0, &microseconds) <= 0)
		microseconds = 0;
	int64_t timeout = (int64_t)FS_MIN(microseconds, (uint64_t)FS_DAY / 1000) * 1000;
	return (struct fs_supervisor){ .listens = true, .interval = timeout / FEEDINGS_PER_TIMEOUT };
}

static void tell(const struct fs_supervisor *supervisor, const char *state)
{
	int result = supervisor->listens ? sd_notify(0, state) : 0;
	if (result < 0)
		fs_log_failure(FS_LOG_WARNING, "notify_failed",
			       fs_error_os(-result, "tell systemd %s", state));
}

void fs_supervisor_ready(const struct fs_supervisor *supervisor)
{
	tell(supervisor, "READY=1");
}

void fs_supervisor_reloading(const struct fs_supervisor *supervisor)
{
	tell(supervisor, "RELOADING=1");
}

void fs_supervisor_stopping(const struct fs_supervisor *supervisor)
{
	tell(supervisor, "STOPPING=1");
}

int64_t fs_supervisor_turn(struct fs_supervisor *supervisor, bool (*is_stuck)(void *), void *context)
{
	if (!supervisor->interval)
		return FS_NEVER;
	int64_t now = fs_clock_boot();
	if (now < supervisor->next_feeding)
		return supervisor->next_feeding;
	if (is_stuck(context))
		fs_log(FS_LOG_ERROR, "stuck", "a thread makes no progress, so systemd's watchdog is not fed");
	else
		tell(supervisor, "WATCHDOG=1");
	return supervisor->next_feeding = now + supervisor->interval;
}
