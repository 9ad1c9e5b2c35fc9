/*
 * The thread that empties the spool: crashes at once, then the current profile, then the backlog at the pace
 * that the aggregator sets. After a failure it backs off, with jitter. Thread-safe.
 */
#pragma once

#include "agent/uplink/spool.h"
#include "proto/rpc/credentials.h"

struct fs_sender;

/* Borrows the spool. It shares its connection with the other callers for `host_name`. */
FS_MUST_CHECK struct fs_error *fs_sender_start(struct fs_spool *spool, const char *server,
					       const struct fs_credentials *credentials,
					       const char *host_name, struct fs_sender **ret);
/* A batch was spooled. An urgent one cuts a back-off short. */
void fs_sender_wake(struct fs_sender *sender, bool urgent);
/* Copies `status` to go with the next call, in place of one that has not gone yet. Fills in the spool's part.
 */
FS_MUST_CHECK struct fs_error *fs_sender_report(struct fs_sender *sender, const Fs__AgentStatus *status);
/* Waits until all is sent, `attempts` calls in a row have failed, or `deadline`; the error is the last
 * call's. */
FS_MUST_CHECK struct fs_error *fs_sender_flush(struct fs_sender *sender, unsigned attempts, int64_t deadline);
/* Whether a call has outlasted every timeout. An aggregator that is away does not cause that. */
bool fs_sender_is_stuck(struct fs_sender *sender);
/* Cuts short a call that is under way. Accepts NULL. */
void fs_sender_stop(struct fs_sender *sender);
