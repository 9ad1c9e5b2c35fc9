/* How a caller checks the aggregator's certificate, and what it found wrong with one. */
#pragma once

#include <nng/nng.h>
#include <nng/supplemental/tls/tls.h>

#include "proto/rpc/credentials.h"

struct fs_tls_client;

/* Copies what it needs of the checked credentials. */
FS_MUST_CHECK struct fs_error *fs_tls_client_new(const struct fs_credentials *credentials,
						 struct fs_tls_client **ret);
/* Lends it, for NNG_OPT_TLS_CONFIG. A dialer that has it may outlive the client. */
nng_tls_config *fs_tls_client_config(const struct fs_tls_client *client);
/* Why a certificate was refused since the last call, as FS_UNAVAILABLE; NULL if none was. */
FS_MUST_CHECK struct fs_error *fs_tls_client_take_fault(struct fs_tls_client *client);
void fs_tls_client_free(struct fs_tls_client *client); /* accepts NULL */
FS_DEFINE_CLEANUP(tls_client, fs_tls_client_free)
