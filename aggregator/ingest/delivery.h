/* An agent's request to what the store takes: checked, hashed, grouped, and timed by our clock. */
#pragma once

#include "aggregator/signature/rules.h"
#include "aggregator/store/records.h"
#include "aggregator/symbols/namer.h"

/*
 * `sender` is what the agent's clocks read at our time `now`. The delivery borrows from the request and lives
 * in `arena`; its `alerting` and `limits` are the caller's to set. FS_MALFORMED: the request breaks a rule of
 * ingest.proto. FS_LIMIT: one of its tables is too long.
 */
FS_MUST_CHECK struct fs_error *fs_delivery_prepare(struct fs_arena *arena, const struct fs_skip_rules *rules,
						   struct fs_namer *namer, const Fs__PushRequest *request,
						   const Fs__Clocks *sender, int64_t now,
						   struct fs_delivery *ret);
