/* The tokens in the store. It is asked at every call, so a revocation needs no time to spread. */
#pragma once

#include "aggregator/store/store.h"
#include "proto/rpc/service.h"

enum {
	/* A token's ID is this much of its digest. */
	FS_TOKEN_ID_SIZE = 6,
	FS_TOKEN_ID_TEXT = 2 * FS_TOKEN_ID_SIZE + 1,
};

/* For a token that is made now. It borrows the strings. */
struct fs_token_record fs_token_record(const char *secret, enum fs_role role, const char *name,
				       const char *host);
/* As in struct fs_rpc_context. */
uint64_t fs_token_id(const struct fs_token_record *token);
/* Finds revoked tokens too. FS_UNAUTHENTICATED: there is none. */
FS_MUST_CHECK struct fs_error *fs_token_find(struct fs_store *store, const char *secret,
					     struct fs_arena *arena, struct fs_token_record *ret);
/* Its state is the store. */
fs_authenticate_fn fs_token_authenticate;
