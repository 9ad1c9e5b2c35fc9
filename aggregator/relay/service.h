/*
 * The Relay service of relay.proto. All that it knows is in memory, but for the audit log. On a
 * store with peers it reaches their agents too.
 */
#pragma once

#include "aggregator/store/store.h"
#include "proto/rpc/service.h"

struct fs_relay;

/* Borrows `store`, and `dir`, the data directory. */
FS_MUST_CHECK struct fs_error *fs_relay_open(struct fs_store *store, int dir, struct fs_relay **ret);
struct fs_rpc_service fs_relay_service(struct fs_relay *relay);
/* Ends the polls and the inspections of a token that has been revoked. */
void fs_relay_dismiss(struct fs_relay *relay, uint64_t token_id);
/* Lends the audit log. */
struct fs_audit *fs_relay_audit(struct fs_relay *relay);
/* The thread that keeps the relay's time. It wakes calls, so stop it before the server closes. */
FS_MUST_CHECK struct fs_error *fs_relay_start_chores(struct fs_relay *relay);
void fs_relay_stop_chores(struct fs_relay *relay);
/* After the server has closed. Accepts NULL. */
void fs_relay_close(struct fs_relay *relay);
FS_DEFINE_CLEANUP(relay, fs_relay_close)
