#include "common/supervisor/supervisor.h"

#include <errno.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/base/cleanup.h"
#include "common/base/log.h"

enum {
	FEEDINGS_PER_TIMEOUT = 4
};

static bool names_another_process(const char *variable)
{
	const char *pid = getenv(variable);
	return pid && strtol(pid, NULL, 10) != getpid();
}

struct fs_supervisor fs_supervisor_find(void)
{
	if (!getenv("NOTIFY_SOCKET") || names_another_process("SYSTEMD_EXEC_PID"))
		return (struct fs_supervisor){ 0 };
	const char *watchdog = names_another_process("WATCHDOG_PID") ? NULL : getenv("WATCHDOG_USEC");
	uint64_t microseconds = watchdog ? strtoull(watchdog, NULL, 10) : 0;
	int64_t timeout = (int64_t)FS_MIN(microseconds, (uint64_t)FS_DAY / 1000) * 1000;
	return (struct fs_supervisor){ .listens = true, .interval = timeout / FEEDINGS_PER_TIMEOUT };
}

/*
 * The protocol of sd_notify(3), which is one datagram. libsystemd and the four libraries that only it needs
 * would be 0.7 MB of the agent and of each of its helpers. Gives an errno, or 0.
 */
static int notify(const char *path, const char *state)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strlen(path);
	if ((*path != '/' && *path != '@') || length >= sizeof address.sun_path)
		return EINVAL;
	memcpy(address.sun_path, path, length);
	if (*path == '@') /* an abstract name */
		address.sun_path[0] = '\0';
	FS_AUTO(fd) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
	return fd < 0 || TEMP_FAILURE_RETRY(sendto(fd, state, strlen(state), MSG_NOSIGNAL,
						   (struct sockaddr *)&address, size)) < 0
		       ? errno
		       : 0;
}

static void tell(const struct fs_supervisor *supervisor, const char *state)
{
	int number = supervisor->listens ? notify(getenv("NOTIFY_SOCKET") ?: "", state) : 0;
	if (number)
		fs_log_failure(FS_LOG_WARNING, "notify_failed",
			       fs_error_os(number, "tell systemd %s", state));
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
