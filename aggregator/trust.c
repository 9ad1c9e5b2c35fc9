#include "aggregator/trust.h"

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"

/* The certificate and then the key, in one file so that they appear together. */
#define AUTHORITY_FILE "authority.pem"
#define CERTIFICATE_END "-----END CERTIFICATE-----\n"

_Static_assert(sizeof(struct fs_token_digest) == FS_TOKEN_DIGEST_SIZE, "the store keeps whole digests");

static struct fs_error *create_authority(int dir, struct fs_arena *arena, struct fs_certificate *ret)
{
	FS_TRY(fs_authority_create(arena, ret));
	const char *both = fs_arena_printf(arena, "%s%s", ret->certificate, ret->key);
	FS_NEED(both);
	return fs_file_replace(dir, AUTHORITY_FILE, both, strlen(both), true);
}

static struct fs_error *load_authority(int dir, struct fs_arena *arena, struct fs_certificate *ret)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	struct fs_error *error = fs_file_read(dir, AUTHORITY_FILE, 64 * FS_KIB, &text);
	if (error && error->code == FS_GONE) {
		fs_error_free(error);
		return create_authority(dir, arena, ret);
	}
	FS_TRY(error);
	const char *end = strstr(fs_buffer_text(&text), CERTIFICATE_END);
	if (!end)
		return fs_error_remedy(fs_error_new(FS_MALFORMED, AUTHORITY_FILE " holds no certificate"),
				       "restore it from a backup");
	end += strlen(CERTIFICATE_END);
	FS_NEED(ret->certificate = fs_arena_copy(arena, text.data, (size_t)(end - fs_buffer_text(&text))));
	FS_NEED(ret->key = fs_arena_strdup(arena, end));
	return NULL;
}

/*
 * A file that is there is registered again, which changes nothing unless the store is new. A new token is
 * registered before its file appears, so whoever sees the file can use it.
 */
static struct fs_error *provide_token(const char *data_dir, int dir, struct fs_store *store,
				      struct fs_arena *arena, const char *authority, enum fs_role role)
{
	const char *name = fs_arena_printf(arena, "%s.token", fs_role_name(role));
	const char *path = name ? fs_arena_printf(arena, "%s/%s", data_dir, name) : NULL;
	FS_NEED(path);
	char token[FS_TOKEN_TEXT_MAX];
	struct fs_credentials credentials = { token, authority };
	bool exists = access(path, F_OK) == 0;
	if (exists)
		FS_TRY(fs_credentials_load(arena, path, &credentials));
	else
		fs_token_generate(role, token);
	struct fs_token_digest digest = fs_token_digest(credentials.token);
	FS_TRY(store->ops->add_token(store, digest.bytes, role, fs_role_name(role)));
	if (exists && credentials.authority && fs_equal(credentials.authority, authority))
		return NULL;
	credentials.authority = authority;
	FS_TRY(fs_credentials_save(dir, name, &credentials));
	if (exists)
		fs_log(FS_LOG_WARNING, "token_rewritten",
		       "%s lacked the certificate of " AUTHORITY_FILE "; fix: copy it to its users again",
		       path);
	else
		fs_log(FS_LOG_INFO, "token_written", "%s (this revokes no other)", path);
	return NULL;
}

struct fs_error *fs_trust_establish(const char *data_dir, int dir, struct fs_store *store,
				    struct fs_arena *arena, struct fs_certificate *ret)
{
	struct fs_certificate authority = { "", "" };
	struct fs_error *error = load_authority(dir, arena, &authority)
					 ?: fs_authority_issue(arena, &authority, FS_TLS_SERVER_NAME, ret);
	if (error)
		return fs_error_wrap(error, "use the authority in %s", data_dir);
	for (enum fs_role role = FS_ROLE_AGENT; role <= FS_ROLE_OPERATOR; role++)
		FS_TRY(provide_token(data_dir, dir, store, arena, authority.certificate, role));
	return NULL;
}

struct fs_error *fs_trust_authenticate(void *state, const char *token, enum fs_role *ret_role)
{
	struct fs_store *store = state;
	/* Only digests are compared, so the time that it takes tells nothing of any token. */
	struct fs_token_digest digest = fs_token_digest(token);
	unsigned role = 0;
	FS_TRY(store->ops->find_token(store, digest.bytes, &role));
	*ret_role = role;
	if (role)
		return NULL;
	return fs_error_remedy(fs_error_new(FS_UNAUTHENTICATED, "the aggregator does not know this token"),
			       "use a .token file from this aggregator's data directory");
}
