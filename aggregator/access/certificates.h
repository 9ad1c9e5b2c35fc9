/*
 * The certificates that the aggregator presents: one from the authority in its data directory, and the
 * operator's own. Only fs_certificates_authority is thread-safe.
 */
#pragma once

#include "proto/rpc/tls_server.h"

/* The operator's files; both NULL for none. */
struct fs_certificate_settings {
	const char *chain, *key;
};

struct fs_certificates;

/* For --check-config. */
FS_MUST_CHECK struct fs_error *fs_certificate_settings_check(const struct fs_certificate_settings *settings);
/* Creates the authority if the data directory `dir` has none. Borrows its arguments. */
FS_MUST_CHECK struct fs_error *fs_certificates_open(const struct fs_certificate_settings *settings, int dir,
						    struct fs_certificates **ret);
/* Lends the one from the generated authority, until fs_certificates_renew_authority. */
const struct fs_certificate *fs_certificates_generated(const struct fs_certificates *certificates);
/* Has `server` present the operator's too, now and after each renewal. Borrows it. */
FS_MUST_CHECK struct fs_error *fs_certificates_attach(struct fs_certificates *certificates,
						      struct fs_tls_server *server);
/* Takes up the operator's files if they have changed and are good, and warns of their expiry. Call often. */
void fs_certificates_check(struct fs_certificates *certificates, int64_t now);
/* Reads the authority's files again. After a failure all is as before. */
FS_MUST_CHECK struct fs_error *fs_certificates_renew_authority(struct fs_certificates *certificates);
/* A copy of the certificates that token files carry; NULL when memory runs out. */
const char *fs_certificates_authority(struct fs_certificates *certificates, struct fs_arena *arena);
void fs_certificates_close(struct fs_certificates *certificates); /* accepts NULL */
FS_DEFINE_CLEANUP(certificates, fs_certificates_close)
