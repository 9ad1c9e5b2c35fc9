/* Copying a data directory's SQLite store into an empty cluster. */
#pragma once

#include "aggregator/store/store.h"

struct fs_migration {
	const char *from; /* no aggregator may run on it meanwhile */
	/* Copies what lies beside the store, before the cluster counts as whole. It may be repeated. */
	struct fs_error *(*import)(struct fs_store *cluster, const char *from);
	void (*report)(void *context, const char *what, uint64_t done, uint64_t total);
	void *context;
};

/*
 * Goes on from where an earlier call for the same data has left off. No aggregator starts on the cluster
 * until one has succeeded. *ret_was_done: an earlier one had, and nothing was changed.
 */
FS_MUST_CHECK struct fs_error *fs_cluster_migrate(const struct fs_store_settings *settings,
						  const struct fs_migration *migration, bool *ret_was_done);
