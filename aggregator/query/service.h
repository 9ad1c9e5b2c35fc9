/* The Query service of query.proto. */
#pragma once

#include "aggregator/query/atlas.h"
#include "aggregator/signature/rules.h"
#include "aggregator/store/store.h"
#include "aggregator/symbols/namer.h"
#include "proto/rpc/service.h"

struct fs_queries {
	struct fs_store *store;
	const struct fs_skip_rules *rules;
	const struct fs_library *library;
	unsigned at_once;
	const struct fs_rpc_cost *cost;
	struct fs_shelf *shelf; /* may be NULL */
};

/* Borrows `queries`. */
struct fs_rpc_service fs_query_service(struct fs_queries *queries);
