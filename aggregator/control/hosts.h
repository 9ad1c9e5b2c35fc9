/* Control.ForgetHosts, once its caller is known. */
#pragma once

#include "aggregator/store/store.h"
#include "proto/control.pb-c.h"

/* `name` is a host's, or else a glob. Fills the reply's hosts and incidents. FS_GONE: none fits. */
FS_MUST_CHECK struct fs_error *fs_forget_hosts(struct fs_store *store, const char *name,
					       const Fs__Actor *actor, int64_t now, struct fs_arena *arena,
					       Fs__ForgetHostsReply *reply);
