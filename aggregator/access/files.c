#include "aggregator/access/files.h"

#include "aggregator/access/tokens.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"

/* A comment to whoever reads the token. */
#define REVOKED_MARK "# Revoked."
#define REVOKED_REMEDY "for a new token, delete this file and send the aggregator SIGHUP"

struct token_file {
	struct fs_arena arena;
	const char *name, *path;
	struct fs_buffer text;
	struct fs_credentials credentials; /* without a token if there is no file */
};

static void fs_cleanup_token_file(struct token_file *file)
{
	fs_buffer_fini(&file->text);
	fs_arena_fini(&file->arena);
}

static struct fs_error *load(const struct fs_token_files *files, enum fs_role role, struct token_file *file)
{
	FS_NEED(file->name = fs_arena_printf(&file->arena, "%s.token", fs_role_name(role)));
	FS_NEED(file->path = fs_arena_printf(&file->arena, "%s/%s", files->data_dir, file->name));
	if (access(file->path, F_OK) < 0)
		return NULL;
	FS_TRY(fs_file_read_text(file->path, 64 * FS_KIB, &file->text));
	return fs_credentials_load(&file->arena, file->path, &file->credentials);
}

static bool is_marked(const struct token_file *file)
{
	return strstr(fs_buffer_text(&file->text), REVOKED_MARK);
}

static struct fs_error *mark(const struct fs_token_files *files, struct token_file *file)
{
	if (is_marked(file))
		return NULL;
	const char *text = fs_arena_printf(&file->arena, REVOKED_MARK " Fix: " REVOKED_REMEDY ".\n%s",
					   fs_buffer_text(&file->text));
	FS_NEED(text);
	return fs_file_replace(files->dir, file->name, text, strlen(text), true);
}

/*
 * A file that is there is registered again, which changes nothing unless the store is new. A new token is
 * registered before its file appears, so whoever sees the file can use it.
 */
static struct fs_error *provide(const struct fs_token_files *files, const char *authority, enum fs_role role)
{
	FS_AUTO(token_file) struct token_file file = { 0 };
	FS_TRY(load(files, role, &file));
	struct fs_credentials *credentials = &file.credentials;
	bool exists = credentials->token;
	char secret[FS_TOKEN_TEXT_MAX];
	fs_token_generate(role, secret);
	credentials->token = credentials->token ?: secret;

	struct fs_token_record token = fs_token_record(credentials->token, role, fs_role_name(role), "");
	token.revoked = is_marked(&file) ? token.created : 0;
	FS_TRY(files->store->ops->add_token(files->store, &token));
	FS_TRY(fs_token_find(files->store, credentials->token, &file.arena, &token));
	if (token.revoked) {
		fs_log(FS_LOG_INFO, "token_file_revoked", "%s holds a revoked token; " REVOKED_REMEDY,
		       file.path);
		return mark(files, &file);
	}
	if (credentials->authority && fs_equal(credentials->authority, authority))
		return NULL;
	credentials->authority = authority;
	FS_TRY(fs_credentials_save(files->dir, file.name, credentials));
	if (exists)
		fs_log(FS_LOG_WARNING, "token_rewritten",
		       "%s had other certificates than the authority's; fix: copy it to its users again",
		       file.path);
	else
		fs_log(FS_LOG_INFO, "token_written", "%s (this revokes no other)", file.path);
	return NULL;
}

struct fs_error *fs_token_files_provide(struct fs_token_files *files, const char *authority)
{
	FS_LOCK(&files->mutex);
	for (enum fs_role role = FS_ROLE_AGENT; role <= FS_ROLE_OPERATOR; role++)
		FS_TRY(provide(files, authority, role));
	return NULL;
}

struct fs_error *fs_token_files_mark_revoked(struct fs_token_files *files,
					     const struct fs_token_record *token)
{
	FS_LOCK(&files->mutex);
	FS_AUTO(token_file) struct token_file file = { 0 };
	FS_TRY(load(files, token->role, &file));
	struct fs_token_digest digest = fs_token_digest(file.credentials.token ?: "");
	return memcmp(digest.bytes, token->digest, sizeof digest.bytes) == 0 ? mark(files, &file) : NULL;
}
