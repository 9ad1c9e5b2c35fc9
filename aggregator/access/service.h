/* The Access service of access.proto. */
#pragma once

#include "aggregator/access/certificates.h"
#include "aggregator/access/files.h"
#include "aggregator/relay/service.h"
#include "aggregator/sharing/keys.h"

struct fs_access {
	struct fs_token_files files;
	struct fs_certificates *certificates;
	struct fs_relay *relay;
	struct fs_keys keys;
};

/* With `files` set: opens the certificates, and creates what the data directory lacks. */
FS_MUST_CHECK struct fs_error *fs_access_establish(struct fs_access *access,
						   const struct fs_certificate_settings *settings);
/* For SIGHUP: takes up the certificates, the authority and the token files as they are now. Logs failures. */
void fs_access_reload(struct fs_access *access);
/* Takes up what SIGHUP has changed on another aggregator. Call it every few seconds. */
void fs_access_follow(struct fs_access *access);
void fs_cleanup_access(struct fs_access *access);

struct fs_rpc_service fs_access_service(struct fs_access *access);
