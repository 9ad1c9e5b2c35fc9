/* Serves /metrics and /healthz, from common/base/metrics.h and health.h. */
#pragma once

#include "common/monitor/http.h"

#define FS_MONITOR_HELP "Serve /metrics and /healthz over HTTP here, to anyone who can connect"

struct fs_monitor_settings {
	const char *address;   /* NULL to serve nothing */
	const char *directory; /* the daemon is ill while its disk is full */
	/* Brings gauges up to date before a scrape, on the server's thread. May be NULL. */
	void (*refresh)(void *context);
	void *context;
};

struct fs_monitor;

/* Copies the settings. Without an address *ret is NULL. Starts a thread. */
FS_MUST_CHECK struct fs_error *fs_monitor_open(const struct fs_monitor_settings *settings,
					       struct fs_monitor **ret);
void fs_monitor_close(struct fs_monitor *monitor); /* accepts NULL */
FS_DEFINE_CLEANUP(monitor, fs_monitor_close)
