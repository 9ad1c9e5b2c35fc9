/*
 * Grouping the stored reports anew, when the rules or the symbols have changed. A signature goes on as the
 * group of its earliest report. Where several meet in one group the oldest survives, and a group with none
 * splits off.
 */
#pragma once

#include "aggregator/signature/rules.h"
#include "aggregator/store/store.h"
#include "aggregator/symbols/namer.h"

/* Does nothing if the store was grouped by these rules and this version. Call it before any put. */
FS_MUST_CHECK struct fs_error *fs_regroup(struct fs_store *store, const struct fs_skip_rules *rules,
					  const struct fs_library *library, int64_t now);
/*
 * For new symbols: groups the signatures `ids` by the names of `namer`, along with those that they then meet.
 * No crash may be put meanwhile.
 */
FS_MUST_CHECK struct fs_error *fs_regroup_some(struct fs_store *store, const struct fs_skip_rules *rules,
					       struct fs_namer *namer, const struct fs_strings *ids,
					       int64_t now, size_t *ret_merged);
