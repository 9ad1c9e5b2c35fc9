/*
 * Alerts that wait for a channel which no aggregator has any more. Its URL may have been corrected, and their
 * crashes will never be new again, so they go to a channel of the same kind.
 */
#pragma once

#include "aggregator/store/store.h"

/* Tells the other aggregators of a cluster which channels this one has, for as long as it lives. */
FS_MUST_CHECK struct fs_error *fs_orphans_announce(struct fs_store *store,
						   const struct fs_alerting *alerting);
FS_MUST_CHECK struct fs_error *fs_orphans_adopt(struct fs_store *store, const struct fs_alerting *alerting);
