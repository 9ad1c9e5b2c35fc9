#include "aggregator/sharing/locks.h"

#include "aggregator/store/peers.h"

/* A store that refuses sooner has not waited for a holder: it is down. */
#define WAIT_MIN FS_SECOND

struct fs_error *fs_cluster_lock(struct fs_store *store, const char *name, int64_t patience,
				 const atomic_bool *stopping, struct fs_cluster_lock *out)
{
	out->store = store;
	for (int64_t began = fs_clock_boot(), deadline = began + patience; store->ops->peers;
	     began = fs_clock_boot()) {
		struct fs_error *error = store->ops->peers->lock(store, name, true, &out->lock);
		int64_t now = fs_clock_boot();
		if (!error || error->code != FS_UNAVAILABLE || now < began + WAIT_MIN || now > deadline ||
		    (stopping && *stopping))
			return error;
		fs_error_free(error);
	}
	return NULL;
}

void fs_cleanup_cluster_lock(struct fs_cluster_lock *lock)
{
	if (lock->lock)
		lock->store->ops->peers->unlock(lock->store, fs_take(lock->lock));
}
