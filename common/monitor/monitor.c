#include "common/monitor/monitor.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/statvfs.h>

#include "common/base/health.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/text.h"
#include "common/monitor/process.h"

/* Refreshing takes at most one part in this many of the time, however often anyone asks. */
#define EFFORT_SHARE 20
/* Less takes no batch of ordinary size. */
#define ROOM_MIN (64 * FS_KIB)

FS_GAUGE(build, "fleetstack_build_info", "The version of this daemon, as a label.", "version");
FS_GAUGE(healthy, "fleetstack_healthy", "1 if /healthz succeeds, else 0.");
FS_GAUGE(disk_free, "fleetstack_disk_free_bytes", "Room on the disk of the data or state directory.");

struct fs_monitor {
	struct fs_http_server *server;
	char directory[PATH_MAX];
	void (*refresh)(void *context);
	void *context;
	int64_t next_refresh;
};

static struct fs_error *check_disk(const char *directory)
{
	struct statvfs disk;
	if (statvfs(directory, &disk) < 0)
		return fs_error_os(errno, "look at %s", directory);
	uint64_t room = (geteuid() ? disk.f_bavail : disk.f_bfree) * disk.f_frsize;
	fs_gauge(&disk_free, room);
	/* A file system without a bound states none. */
	if ((disk.f_blocks && room < ROOM_MIN) || (disk.f_files && !disk.f_ffree))
		return fs_error_remedy(fs_error_new(FS_UNAVAILABLE, "%s is full", directory),
				       "make room there");
	return NULL;
}

static bool diagnose(const struct fs_monitor *monitor, struct fs_buffer *out)
{
	FS_AUTO(error) struct fs_error *error = check_disk(monitor->directory);
	fs_health_tell("disk", error, FS_NEVER);
	fs_health_write(out);
	return !out->size && !out->failed;
}

static void refresh(struct fs_monitor *monitor)
{
	FS_AUTO(buffer) struct fs_buffer reasons = { 0 };
	fs_gauge(&healthy, diagnose(monitor, &reasons));
	int64_t work = fs_clock_work();
	if (fs_clock_boot() < monitor->next_refresh)
		return;
	fs_process_metrics_refresh();
	if (monitor->refresh)
		monitor->refresh(monitor->context);
	monitor->next_refresh = fs_clock_boot() + (fs_clock_work() - work) * EFFORT_SHARE;
}

static void answer(void *context, const char *path, struct fs_http_answer *out)
{
	if (fs_equal(path, "/metrics")) {
		refresh(context);
		out->type = "text/plain; version=0.0.4; charset=utf-8";
		fs_metrics_write(&out->body);
	} else if (!fs_equal(path, "/healthz")) {
		out->status = FS_STATUS_NOT_FOUND;
		fs_buffer_puts(&out->body, "There are only /metrics and /healthz.\n");
	} else if (diagnose(context, &out->body)) {
		fs_buffer_puts(&out->body, "ok\n");
	} else {
		out->status = FS_STATUS_UNAVAILABLE;
	}
}

struct fs_error *fs_monitor_open(const struct fs_monitor_settings *settings, struct fs_monitor **ret)
{
	*ret = NULL;
	if (!settings->address)
		return NULL;
	FS_AUTO(monitor) struct fs_monitor *monitor = calloc(1, sizeof *monitor);
	FS_NEED(monitor);
	snprintf(monitor->directory, sizeof monitor->directory, "%s", settings->directory);
	monitor->refresh = settings->refresh;
	monitor->context = settings->context;
	fs_gauge(&build, 1, FS_VERSION);
	FS_TRY(fs_http_server_open(settings->address, answer, monitor, &monitor->server));
	fs_log(FS_LOG_INFO, "monitoring", "http://%.*s:%u serves /metrics and /healthz",
	       (int)(strrchr(settings->address, ':') - settings->address), settings->address,
	       fs_http_server_port(monitor->server));
	*ret = fs_take(monitor);
	return NULL;
}

void fs_monitor_close(struct fs_monitor *monitor)
{
	if (monitor)
		fs_http_server_close(monitor->server);
	free(monitor);
}
