/* The limits that an operator can change. docs/quotas.md states them all. */
#pragma once

#include "aggregator/store/records.h"
#include "common/base/options.h"
#include "proto/rpc/gate.h"
#include "proto/rpc/service.h"

struct fs_quota_settings {
	struct fs_gate_limits gate;
	struct fs_rpc_cost query_cost;
	uint64_t queries;
	struct fs_room_limits room;
};

/* For `struct fs_aggregator_settings`. */
extern const struct fs_option fs_quota_options[];

/* Puts the limits on connections into force. Call it once the limit on open files is raised. */
void fs_quotas_guard_connections(const struct fs_quota_settings *settings);
