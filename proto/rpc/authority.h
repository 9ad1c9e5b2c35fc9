/*
 * The aggregator's own certificate authority. It signs for aggregators only, so one fixed server name
 * identifies them at any address, and no host is enrolled again when the address or certificate changes.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

#define FS_TLS_SERVER_NAME "fleetstack-aggregator"
#define FS_CERTIFICATE_END "-----END CERTIFICATE-----"

/* Both PEM. */
struct fs_certificate {
	const char *certificate;
	const char *key;
};

/* The strings live in `arena`. */
FS_MUST_CHECK struct fs_error *fs_authority_create(struct fs_arena *arena, struct fs_certificate *ret);
/* A new key, and a certificate for `name`. FS_MALFORMED: the authority's key does not parse. */
FS_MUST_CHECK struct fs_error *fs_authority_issue(struct fs_arena *arena,
						  const struct fs_certificate *authority, const char *name,
						  struct fs_certificate *ret);
