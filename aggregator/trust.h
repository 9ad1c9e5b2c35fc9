/* Who may call: the certificate authority and the token files of the data directory. */
#pragma once

#include "aggregator/store/store.h"
#include "proto/rpc/authority.h"
#include "proto/rpc/service.h"

/*
 * Creates the authority, and each token file, that is missing from `data_dir`, which is open as `dir`. A
 * token whose file has gone stays valid. *ret is a certificate for this run of the server, and lives in
 * `arena`.
 */
FS_MUST_CHECK struct fs_error *fs_trust_establish(const char *data_dir, int dir, struct fs_store *store,
						  struct fs_arena *arena, struct fs_certificate *ret);
/* Its state is the store. */
fs_authenticate_fn fs_trust_authenticate;
