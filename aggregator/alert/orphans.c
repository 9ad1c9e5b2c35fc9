#include "aggregator/alert/orphans.h"

#include "common/base/log.h"

/* Then a member's name, a slash, and one of its channels. */
#define PREFIX "channels/"

struct fs_error *fs_orphans_announce(struct fs_store *store, const struct fs_alerting *alerting)
{
	const struct fs_peer_ops *peers = store->ops->peers;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	for (size_t i = 0; peers && i < alerting->route_count; i++) {
		const char *name = fs_arena_printf(&arena, PREFIX "%s/%s", peers->own_name(store),
						   alerting->routes[i].channel);
		FS_NEED(name);
		FS_TRY(peers->share(store, name, fs_bytes("", 0), FS_SHARE_WHILE_ALIVE));
	}
	return NULL;
}

struct fs_error *fs_orphans_adopt(struct fs_store *store, const struct fs_alerting *alerting)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_shared_entries entries = { 0 };
	struct fs_strings served = { 0 };
	if (store->ops->peers)
		FS_TRY(store->ops->peers->list_shared(store, PREFIX, false, &arena, &entries));
	FS_ARRAY_EACH(entry, &entries)
		FS_TRY(fs_strings_add(&served, &arena, strrchr(entry->name, '/') + 1));
	size_t count = 0;
	FS_TRY(store->ops->adopt_alerts(store, alerting, &served, &count));
	if (count)
		fs_log(FS_LOG_INFO, "alerts_adopted",
		       "%zu that waited for a channel which is gone go to a new one", count);
	return NULL;
}
