/*
 * The authority and the first tokens of a cluster. The store has them, and each data directory a copy, where
 * the operator may change them as on a single aggregator. On a store without peers nothing here does
 * anything.
 */
#pragma once

#include "aggregator/sharing/locks.h"

enum {
	FS_KEY_FILES = 5
};

/* Set the first two fields, and zero the rest. For one thread. */
struct fs_keys {
	struct fs_store *store;
	int dir;

	uint64_t version;		      /* of the store's, as last seen; 0 if it has none */
	struct fs_buffer files[FS_KEY_FILES]; /* as of that version; empty for one that is absent */
};

/* Hold it from a pull to the push that follows. */
FS_MUST_CHECK struct fs_error *fs_keys_lock(const struct fs_keys *keys, struct fs_cluster_lock *out);
/*
 * Writes and removes the files that have changed in the store; the first time, all. A file that is not the
 * cluster's is kept under another name.
 */
FS_MUST_CHECK struct fs_error *fs_keys_pull(struct fs_keys *keys, bool *ret_changed);
/* Makes the directory's files the cluster's. */
FS_MUST_CHECK struct fs_error *fs_keys_push(struct fs_keys *keys);
/* As a push, if the cluster has none yet. Changes no file, and tells whether the cluster's authority is
 * another. */
FS_MUST_CHECK struct fs_error *fs_keys_offer(const struct fs_keys *keys, bool *ret_is_other);
void fs_cleanup_keys(struct fs_keys *keys);
