/* Which channel gets an alert, and whether by itself or in a digest. No I/O: every store calls these. */
#pragma once

#include "aggregator/policy/rules.h"
#include "common/base/options.h"
#include "proto/alert.pb-c.h"

/* What has become of one alert for one channel. Stored: never renumber. */
enum fs_alert_outcome {
	FS_ALERT_PENDING = 0,
	FS_ALERT_DELIVERED = 1,
	FS_ALERT_ABANDONED = 2,
	FS_ALERT_HELD_BY_FLOOD = 3,
	FS_ALERT_HELD_BY_BASELINE = 4,
	FS_ALERT_DIGESTED = 5,
	FS_ALERT_WITHDRAWN = 6, /* a later event overtook it before it was sent */
};

/* As AlertRecord.state has it. */
const char *fs_alert_outcome_name(enum fs_alert_outcome outcome);

struct fs_route {
	const char *channel;	    /* "KIND-DIGITS"; holds no credential */
	struct fs_strings services; /* globs; none for all */
	bool has_incidents;	    /* an alert of a crash stays open there until it is closed */
};

struct fs_alerting {
	const struct fs_route *routes;
	size_t route_count;
	struct fs_alert_rules rules;
};

/* Whether `service` fits the glob, or is spelled like it. */
bool fs_service_fits(const char *glob, const char *service);
bool fs_route_takes(const struct fs_route *route, const char *service);
/* The service under which the route takes the alert of an agent, which may be ""; NULL if it does not. */
const char *fs_route_choose_service(const struct fs_route *route, const Fs__Silence *silence);
/*
 * Whether an alert that waits for `channel` may go by `route` instead: the channel is gone, and was of the
 * same kind. `served` has the channels of other aggregators.
 */
bool fs_route_may_adopt(const struct fs_alerting *alerting, const struct fs_strings *served,
			const struct fs_route *route, const char *channel, const char *service);

/* A channel at the moment of an alert. */
struct fs_channel_load {
	uint64_t sent_alone;  /* within FS_BURST_WINDOW */
	int64_t digest_due;   /* 0 unless a flood holds alerts now */
	int64_t baseline_end; /* for the alert's service; 0 if it has none */
};

/* Pending or held. *ret_due is 0 for at once, whatever the clock does meanwhile. */
enum fs_alert_outcome fs_alert_admit(const struct fs_alert_rules *rules, const Fs__Alert *alert,
				     const struct fs_channel_load *load, int64_t *ret_due);
