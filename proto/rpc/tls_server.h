/*
 * The certificates that the listeners present. They can be replaced while connections are open and being
 * made. Not thread-safe.
 */
#pragma once

#include <nng/nng.h>
#include <nng/supplemental/tls/tls.h>

#include "proto/rpc/authority.h"

struct fs_tls_server;

/* `certificate` is presented to every caller, until one of the two functions below says otherwise. */
FS_MUST_CHECK struct fs_error *fs_tls_server_new(const struct fs_certificate *certificate,
						 struct fs_tls_server **ret);
/* For the callers that ask for FS_TLS_SERVER_NAME; for all, while there is no operator's certificate. */
FS_MUST_CHECK struct fs_error *fs_tls_server_set_generated(struct fs_tls_server *server,
							   const struct fs_certificate *certificate);
/* For all other callers; for every one, if it is valid for FS_TLS_SERVER_NAME. */
FS_MUST_CHECK struct fs_error *fs_tls_server_set_operators(struct fs_tls_server *server,
							   const struct fs_certificate *certificate);
/* Lends it, for NNG_OPT_TLS_CONFIG. */
nng_tls_config *fs_tls_server_config(const struct fs_tls_server *server);
/* After the listeners have closed. Accepts NULL. */
void fs_tls_server_free(struct fs_tls_server *server);

struct fs_certificate_facts {
	int64_t valid_from, valid_until; /* of the first certificate of the chain, on the wall clock */
	bool has_generated_name;	 /* it is valid for FS_TLS_SERVER_NAME */
};

/* FS_MALFORMED: no server could present it. The error says why. */
FS_MUST_CHECK struct fs_error *fs_certificate_examine(const struct fs_certificate *certificate,
						      struct fs_certificate_facts *ret);
