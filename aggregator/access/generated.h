/* The certificate authority in the data directory, and the one that it is replacing. */
#pragma once

#include "proto/rpc/authority.h"

/* The certificate and then the key, in one file so that they appear together. */
#define FS_AUTHORITY_FILE "authority.pem"
#define FS_PREVIOUS_AUTHORITY_FILE "authority.previous.pem"

struct fs_generated {
	struct fs_arena strings;
	const char *authorities; /* the certificates of both, for token files */
	bool has_previous;
	struct fs_certificate server; /* new; from the previous authority while there is one */
};

/*
 * A missing authority is created if `may_begin`, or if there is a previous one. `out` comes zeroed, and is
 * the caller's to clean up, also after an error.
 */
FS_MUST_CHECK struct fs_error *fs_generated_load(int dir, bool may_begin, struct fs_generated *out);
void fs_cleanup_generated(struct fs_generated *generated);
