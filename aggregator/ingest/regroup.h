/*
 * Grouping the stored reports anew, when the rules have changed. A signature goes on as the group of its
 * earliest report. Where several meet in one group the oldest survives, and a group with none splits off.
 */
#pragma once

#include "aggregator/signature/rules.h"
#include "aggregator/store/store.h"

/* Does nothing if the store was grouped by these rules and this version. Call it before any put. */
FS_MUST_CHECK struct fs_error *fs_regroup(struct fs_store *store, const struct fs_skip_rules *rules,
					  int64_t now);
