#include "aggregator/access/service.h"

#include <strings.h>

#include "aggregator/access/tokens.h"
#include "aggregator/relay/audit.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "proto/access.pb-c.h"
#include "proto/labels.h"

static struct fs_error *provide_files(struct fs_access *access)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *authority = fs_certificates_authority(access->certificates, &arena);
	FS_NEED(authority);
	return fs_token_files_provide(&access->files, authority);
}

struct fs_error *fs_access_establish(struct fs_access *access, const struct fs_certificate_settings *settings)
{
	FS_AUTO(cluster_lock) struct fs_cluster_lock lock = { 0 };
	bool changed = false;
	access->keys = (struct fs_keys){ .store = access->files.store, .dir = access->files.dir };
	FS_TRY(fs_keys_lock(&access->keys, &lock) ?: fs_keys_pull(&access->keys, &changed));
	FS_TRY(fs_certificates_open(settings, access->files.dir, &access->certificates)
		       ?: provide_files(access));
	return fs_keys_push(&access->keys);
}

/* False if the files are not fit for use. */
static bool take_up_files(struct fs_access *access)
{
	bool failed = fs_log_failure(FS_LOG_ERROR, "authority_kept",
				     fs_certificates_renew_authority(access->certificates));
	return !fs_log_failure(FS_LOG_ERROR, "token_files_failed", provide_files(access)) && !failed;
}

void fs_access_reload(struct fs_access *access)
{
	FS_AUTO(cluster_lock) struct fs_cluster_lock lock = { 0 };
	bool changed = false;
	fs_certificates_check(access->certificates, fs_clock_wall());
	struct fs_error *error = fs_keys_lock(&access->keys, &lock) ?: fs_keys_pull(&access->keys, &changed);
	if (!error && take_up_files(access))
		error = fs_keys_push(&access->keys);
	if (error)
		fs_log_failure(
			FS_LOG_ERROR, "reload_failed",
			fs_error_remedy(fs_error_wrap(error, "share the authority and the token files"),
					"send SIGHUP again once that is mended"));
	else
		fs_log(FS_LOG_INFO, "reloaded",
		       "the certificates and token files; other settings need a restart");
}

void fs_access_follow(struct fs_access *access)
{
	bool changed = false;
	if (!fs_log_failure(FS_LOG_WARNING, "keys_unchecked", fs_keys_pull(&access->keys, &changed)) &&
	    changed)
		take_up_files(access);
}

void fs_cleanup_access(struct fs_access *access)
{
	fs_certificates_close(access->certificates);
	fs_cleanup_keys(&access->keys);
}

static struct fs_error *describe(struct fs_arena *arena, const struct fs_token_record *token, Fs__Token **ret)
{
	char *id;
	FS_NEED(FS_MESSAGE_NEW(arena, *ret, token) && FS_ARENA_NEW(arena, id, FS_TOKEN_ID_TEXT));
	(*ret)->id = fs_text_hex(id, token->digest, FS_TOKEN_ID_SIZE);
	(*ret)->name = token->name;
	(*ret)->role = fs_role_name(token->role);
	(*ret)->host = token->host;
	(*ret)->created_ns = token->created;
	(*ret)->revoked_ns = token->revoked;
	return NULL;
}

/* `token` and `failure` may be NULL. Only the line of a start can fail, as only a start can be held back. */
static struct fs_error *audit(const struct fs_rpc_context *context, const char *user, const char *what,
			      const Fs__Token *token, const char *outcome, const struct fs_error *failure)
{
	const struct fs_access *access = context->state;
	char reason[FS_ERROR_TEXT_MAX];
	Fs__Order order = FS__ORDER__INIT;
	order.user = user;
	order.token_name = context->token_name;
	struct fs_audit_entry entry = {
		&order,		  "",
		outcome,	  .what = what,
		.subject = token, .reason = failure ? fs_error_format(failure, reason) : NULL
	};
	if (fs_equal(outcome, "started"))
		return fs_audit_write(fs_relay_audit(access->relay), &entry, true);
	fs_audit_note(fs_relay_audit(access->relay), &entry, true);
	return NULL;
}

/* For what has happened whether or not the log can be written. Returns `failure`. */
static struct fs_error *note(const struct fs_rpc_context *context, const char *user, const char *what,
			     const Fs__Token *token, struct fs_error *failure)
{
	const char *outcome = !failure ? "done" : failure->code == FS_USAGE ? "refused" : "failed";
	fs_log_failure(FS_LOG_ERROR, "audit_failed", audit(context, user, what, token, outcome, failure));
	return failure;
}

static struct fs_error *check_creation(const Fs__CreateTokenRequest *request, enum fs_role *ret_role)
{
	*ret_role = fs_role_named(request->role);
	if (!*ret_role)
		return fs_error_remedy(fs_error_new(FS_USAGE, "there is no role '%.100s'", request->role),
				       "choose agent, reader or operator");
	if (*request->host && *ret_role != FS_ROLE_AGENT)
		return fs_error_remedy(fs_error_new(FS_USAGE, "only an agent's token can be bound to a host"),
				       "leave out --host");
	if (strpbrk(request->host, "*?["))
		return fs_error_remedy(
			fs_error_new(FS_USAGE, "a token is bound to one name, and not to a glob"),
			"give --host the name that 'fleetstack hosts' shows");
	FS_TRY(*request->host ? fs_name_check(request->host) : NULL);
	return *request->name ? fs_name_check(request->name) : NULL;
}

static struct fs_error *create_token(struct fs_rpc_context *context, const void *message, void *reply_message)
{
	const struct fs_access *access = context->state;
	const Fs__CreateTokenRequest *request = message;
	Fs__CreateTokenReply *reply = reply_message;
	struct fs_arena *arena = context->arena;
	enum fs_role role;
	FS_TRY(check_creation(request, &role));
	char secret[FS_TOKEN_TEXT_MAX], id[FS_TOKEN_ID_TEXT];
	fs_token_generate(role, secret);
	struct fs_token_record token = fs_token_record(secret, role, request->name, request->host);
	if (!*token.name)
		FS_NEED(token.name = fs_arena_printf(arena, "%s-%s", request->role,
						     fs_text_hex(id, token.digest, FS_TOKEN_ID_SIZE)));
	FS_TRY(describe(arena, &token, &reply->token));
	FS_NEED(reply->secret = fs_arena_strdup(arena, secret));
	FS_NEED(reply->authority = fs_certificates_authority(access->certificates, arena));

	FS_TRY(audit(context, request->user, "token create", reply->token, "started", NULL));
	struct fs_store *store = access->files.store;
	FS_TRY(note(context, request->user, "token create", reply->token,
		    store->ops->add_token(store, &token)));
	fs_log(FS_LOG_INFO, "token_created", "%s (%s) by %s", reply->token->id, token.name, request->user);
	return NULL;
}

static struct fs_error *list_tokens(struct fs_rpc_context *context, const void *message, void *reply_message)
{
	struct fs_store *store = ((const struct fs_access *)context->state)->files.store;
	const Fs__ListTokensRequest *request = message;
	Fs__TokensReply *reply = reply_message;
	FS_AUTO(array) fs_token_records tokens = { 0 };
	FS_TRY(store->ops->list_tokens(store, NULL, 0, context->arena, &tokens));
	FS_NEED(FS_ARENA_NEW(context->arena, reply->tokens, tokens.count));
	FS_ARRAY_EACH(token, &tokens)
		if (!token->revoked || request->with_revoked)
			FS_TRY(describe(context->arena, token, &reply->tokens[reply->n_tokens++]));
	return NULL;
}

/* An ID goes before a name, and a valid token before a revoked one of the same name. */
static struct fs_error *choose(struct fs_store *store, struct fs_arena *arena, const char *word,
			       struct fs_token_record *ret)
{
	FS_AUTO(array) fs_token_records tokens = { 0 };
	FS_TRY(store->ops->list_tokens(store, NULL, 0, arena, &tokens));
	const struct fs_token_record *named = NULL;
	size_t valid = 0;
	FS_ARRAY_EACH(token, &tokens) {
		char id[FS_TOKEN_ID_TEXT];
		if (strcasecmp(word, fs_text_hex(id, token->digest, FS_TOKEN_ID_SIZE)) == 0) {
			*ret = *token;
			return NULL;
		}
		if (!fs_equal(word, token->name))
			continue;
		named = valid ? named : token;
		valid += !token->revoked;
	}
	if (valid > 1)
		return fs_error_remedy(fs_error_new(FS_USAGE, "%zu valid tokens are named '%s'", valid, word),
				       "give the ID, which 'fleetstack token list' shows");
	/* The word is not repeated: it may be a secret, given in place of its ID. */
	if (!named)
		return fs_error_remedy(fs_error_new(FS_GONE, "no token has that ID or name"),
				       "list them with 'fleetstack token list'");
	*ret = *named;
	return NULL;
}

static struct fs_error *revoke_token(struct fs_rpc_context *context, const void *message, void *reply_message)
{
	struct fs_access *access = context->state;
	const Fs__RevokeTokenRequest *request = message;
	Fs__TokensReply *reply = reply_message;
	struct fs_store *store = access->files.store;
	struct fs_token_record token = { 0 };
	FS_TRY(choose(store, context->arena, request->token, &token));
	FS_NEED(FS_ARENA_NEW(context->arena, reply->tokens, 1));
	FS_TRY(describe(context->arena, &token, &reply->tokens[reply->n_tokens++]));
	if (token.revoked)
		return NULL;

	Fs__Token *shown = reply->tokens[0];
	shown->revoked_ns = FS_MAX(context->received, 1);
	struct fs_error *error =
		store->ops->revoke_token(store, token.digest, shown->revoked_ns, FS_ROLE_OPERATOR);
	if (error && error->code == FS_USAGE)
		error = fs_error_remedy(fs_error_wrap(error, "revoke %s", token.name),
					"first run 'fleetstack token create --role operator'");
	if (!error)
		fs_relay_dismiss(access->relay, fs_token_id(&token));
	FS_TRY(note(context, request->user, "token revoke", shown, error));
	fs_log(FS_LOG_INFO, "token_revoked", "%s (%s) by %s", shown->id, token.name, request->user);
	fs_log_failure(FS_LOG_WARNING, "token_file_unmarked",
		       fs_token_files_mark_revoked(&access->files, &token));
	return NULL;
}

/* Only of callers whom the aggregator knows: anybody can be a stranger, and must not fill the disk. */
static void on_refusal(struct fs_rpc_context *context, const char *method, const void *request,
		       const struct fs_error *error)
{
	if (!request || fs_equal(method, "ListTokens"))
		return;
	bool creates = fs_equal(method, "CreateToken");
	const char *user = creates ? ((const Fs__CreateTokenRequest *)request)->user
				   : ((const Fs__RevokeTokenRequest *)request)->user;
	fs_log_failure(
		FS_LOG_ERROR, "audit_failed",
		audit(context, user, creates ? "token create" : "token revoke", NULL, "refused", error));
}

struct fs_rpc_service fs_access_service(struct fs_access *access)
{
	static const struct fs_rpc_method methods[] = {
		{ "CreateToken", FS_ROLE_OPERATOR, create_token },
		{ "ListTokens", FS_ROLE_OPERATOR, list_tokens },
		{ "RevokeToken", FS_ROLE_OPERATOR, revoke_token },
	};
	return (struct fs_rpc_service){ &fs__access__descriptor, methods,
					FS_COUNT(methods),	 .threads = 1,
					.queue_max = 64,	 .state = access,
					.on_refusal = on_refusal };
}
