/* The aggregator's metrics that are read from the store when they are asked for. */
#pragma once

#include "aggregator/store/store.h"

struct fs_gauges {
	struct fs_store *store;
	const struct fs_alerting *alerting;
	const char *data_dir;
};

/* For struct fs_monitor_settings. A gauge that cannot be read keeps its value. */
void fs_gauges_refresh(void *context);
