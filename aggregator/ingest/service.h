/* The Ingest service of ingest.proto. */
#pragma once

#include "aggregator/ingest/lexicon.h"
#include "aggregator/ingest/transit.h"
#include "aggregator/signature/rules.h"
#include "aggregator/store/store.h"
#include "aggregator/symbols/namer.h"
#include "proto/rpc/service.h"

struct fs_ingest {
	struct fs_store *store;
	const struct fs_skip_rules *rules;
	const struct fs_alerting *alerting;
	/* Called once new alerts are committed. */
	void (*on_alerts)(void *context);
	void *context;
	struct fs_library *library;
	/* Whether a batch is to wait for symbols. If so, it wakes the call within seconds. */
	bool (*delays)(void *context, const Fs__Batch *batch, struct fs_rpc_waiter waiter);
	void *delays_context;
	struct fs_transit transit; /* start it with FS_TRANSIT_INIT, and end it with fs_transit_fini */
	struct fs_room_limits limits;
	struct fs_lexicon lexicon; /* end it with fs_lexicon_fini */
};

/* Borrows `ingest`. */
struct fs_rpc_service fs_ingest_service(struct fs_ingest *ingest);
