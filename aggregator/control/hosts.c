#include "aggregator/control/hosts.h"

#include <fnmatch.h>

#include "common/base/log.h"
#include "common/base/text.h"

struct fs_error *fs_forget_hosts(struct fs_store *store, const char *name, const Fs__Actor *actor,
				 int64_t now, struct fs_arena *arena, Fs__ForgetHostsReply *reply)
{
	FS_AUTO(array) fs_host_records records = { 0 };
	FS_TRY(store->ops->list_hosts(store, arena, &records));
	const char *reason = fs_arena_printf(arena, "The host was forgotten by %s.", actor->user);
	FS_NEED(reason && FS_ARENA_NEW(arena, reply->hosts, records.count));
	/* A host may call itself "*", and a name that is pasted must mean that one alone. */
	bool is_name = false;
	FS_ARRAY_EACH(record, &records)
		is_name |= fs_equal(record->summary->host->name, name);
	FS_ARRAY_EACH(record, &records) {
		Fs__Host *host = record->summary->host;
		if (!record->forgotten &&
		    (is_name ? fs_equal(name, host->name) : !fnmatch(name, host->name, 0)))
			reply->hosts[reply->n_hosts++] = host;
	}
	if (!reply->n_hosts)
		return fs_error_remedy(fs_error_new(FS_GONE, "no host is called '%.255s'", name),
				       "list them with 'fleetstack hosts'");
	size_t closed = 0;
	FS_TRY(store->ops->forget_hosts(store, (const Fs__Host *const *)reply->hosts, reply->n_hosts, reason,
					now, &closed));
	reply->closed_incidents = (uint32_t)closed;
	fs_log(FS_LOG_INFO, "hosts_forgotten", "%zu that fit '%.255s', by %s with the token %s",
	       reply->n_hosts, name, actor->user, actor->token);
	return NULL;
}
