/*
 * How long a request was on its way, beyond the quickest from its host. Time in a socket's buffer, as while
 * we were stalled, would otherwise pass for a host's clock being behind. Thread-safe.
 */
#pragma once

#include "common/base/map.h"
#include "proto/envelope.pb-c.h"

struct fs_transit {
	pthread_mutex_t mutex;
	struct fs_map by_boot_id;
};

#define FS_TRANSIT_INIT ((struct fs_transit){ .mutex = PTHREAD_MUTEX_INITIALIZER })

/* `arrival` is on our boot clock. 0 for the first request from a host. */
int64_t fs_transit_delay(struct fs_transit *transit, const Fs__Clocks *sender, int64_t arrival);
void fs_transit_fini(struct fs_transit *transit);
