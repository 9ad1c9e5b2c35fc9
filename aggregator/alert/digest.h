/* Turns the alerts that a flood or a baseline held back into a digest, which omits none of them. */
#pragma once

#include "aggregator/store/store.h"

/*
 * Puts the channel's held alerts that are due into the outbox, in as few messages as `size_max` allows.
 * *ret_due is when the next are due, or FS_NEVER. Only one thread may call it for a channel.
 */
FS_MUST_CHECK struct fs_error *fs_digest_gather(struct fs_store *store, const char *channel, size_t size_max,
						int64_t now, int64_t *ret_due);
