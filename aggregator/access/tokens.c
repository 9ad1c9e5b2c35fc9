#include "aggregator/access/tokens.h"

#include <mbedtls/constant_time.h>

#include "common/base/clock.h"
#include "common/base/text.h"

_Static_assert(sizeof(struct fs_token_digest) == FS_TOKEN_DIGEST_SIZE, "the store keeps whole digests");

struct fs_token_record fs_token_record(const char *secret, enum fs_role role, const char *name,
				       const char *host)
{
	struct fs_token_record token = {
		.role = role, .name = name, .host = host, .created = fs_clock_wall()
	};
	struct fs_token_digest digest = fs_token_digest(secret);
	memcpy(token.digest, digest.bytes, sizeof token.digest);
	return token;
}

uint64_t fs_token_id(const struct fs_token_record *token)
{
	uint64_t id = 0;
	memcpy(&id, token->digest, FS_TOKEN_ID_SIZE);
	return id;
}

/* The store's search takes a time that depends on its key, so it gets only the ID, which is no secret. */
struct fs_error *fs_token_find(struct fs_store *store, const char *secret, struct fs_arena *arena,
			       struct fs_token_record *ret)
{
	struct fs_token_digest digest = fs_token_digest(secret);
	FS_AUTO(array) fs_token_records tokens = { 0 };
	FS_TRY(store->ops->list_tokens(store, digest.bytes, FS_TOKEN_ID_SIZE, arena, &tokens));
	FS_ARRAY_EACH(token, &tokens) {
		if (mbedtls_ct_memcmp(token->digest, digest.bytes, sizeof digest.bytes) == 0) {
			*ret = *token;
			return NULL;
		}
	}
	return fs_error_remedy(fs_error_new(FS_UNAUTHENTICATED, "the aggregator does not know this token"),
			       "use a .token file from this aggregator's data directory");
}

struct fs_error *fs_token_authenticate(void *state, struct fs_rpc_context *context)
{
	struct fs_token_record token = { .name = "", .host = "" };
	FS_TRY(fs_token_find(state, context->token, context->arena, &token));
	char id[FS_TOKEN_ID_TEXT], time[FS_TIME_TEXT_MAX];
	if (token.revoked)
		return fs_error_remedy(fs_error_new(FS_UNAUTHENTICATED, "token %s (%s) was revoked at %s",
						    fs_text_hex(id, token.digest, FS_TOKEN_ID_SIZE),
						    token.name, fs_format_time(token.revoked, time)),
				       "replace the token file with one from 'fleetstack token create'");
	context->role = token.role;
	context->token_id = fs_token_id(&token);
	context->token_name = token.name;
	context->only_host = *token.host ? token.host : NULL;
	return NULL;
}
