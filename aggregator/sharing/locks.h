/* A lock among a cluster's aggregators, held to the end of a scope. On a store without peers it does nothing.
 */
#pragma once

#include <stdatomic.h>

#include "aggregator/store/store.h"

/* Zeroed, it holds nothing. */
struct fs_cluster_lock {
	struct fs_store *store;
	struct fs_store_lock *lock;
};

/* Exclusive. Waits for its holder up to `patience`, or until `*stopping`, which may be NULL. */
FS_MUST_CHECK struct fs_error *fs_cluster_lock(struct fs_store *store, const char *name, int64_t patience,
					       const atomic_bool *stopping, struct fs_cluster_lock *out);
void fs_cleanup_cluster_lock(struct fs_cluster_lock *lock);
