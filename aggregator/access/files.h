/* The token files of the data directory: one for each role. */
#pragma once

#include "aggregator/store/store.h"

struct fs_token_files {
	struct fs_store *store;
	const char *data_dir;
	int dir; /* the same, open */
	pthread_mutex_t mutex;
};

/*
 * Writes each that is missing, with a new token; the old one stays valid. Puts `authority`, a certificate,
 * into those that have another.
 */
FS_MUST_CHECK struct fs_error *fs_token_files_provide(struct fs_token_files *files, const char *authority);
/* If one holds `token`, notes the revocation in it, so that a new or older store does not make it valid. */
FS_MUST_CHECK struct fs_error *fs_token_files_mark_revoked(struct fs_token_files *files,
							   const struct fs_token_record *token);
