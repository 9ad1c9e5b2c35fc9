/* fleetstack token: creates, lists and revokes tokens. */
#include <errno.h>

#include "cli/commands/invocation.h"
#include "cli/render/output.h"
#include "cli/render/tokens.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "proto/labels.h"

#define SEE_HELP "see '" FS_CLI_NAME " token --help'"

static struct fs_error *call(const struct fs_invocation *invocation, const char *method,
			     const ProtobufCMessage *request, void **ret_reply)
{
	FS_AUTO(rpc_client) struct fs_rpc_client *client = NULL;
	FS_TRY(fs_invocation_open_client(invocation, FS_ROLE_OPERATOR, &client));
	struct fs_rpc_call rpc = { &fs__access__descriptor, method, request, invocation->timeout,
				   .arena = invocation->arena };
	FS_WAITING("the aggregator");
	FS_TRY(fs_rpc_call(client, &rpc));
	*ret_reply = rpc.reply;
	return NULL;
}

/* `fd` is the file of --output, or -1. */
static struct fs_error *create_into(const struct fs_invocation *invocation, int fd)
{
	const struct fs_token_arguments *arguments = &invocation->token;
	Fs__CreateTokenRequest request = FS__CREATE_TOKEN_REQUEST__INIT;
	request.role = arguments->role;
	request.name = arguments->name ?: "";
	request.host = arguments->host ?: "";
	FS_TRY(fs_invocation_user(invocation, &request.user));
	void *answer = NULL;
	FS_TRY(call(invocation, "CreateToken", &request.base, &answer));
	const Fs__CreateTokenReply *reply = answer;
	FS_TRY(fs_reply_needs(reply ? reply->token : NULL, "token"));
	const char *file = fs_arena_printf(invocation->arena, "%s\n%s", reply->secret, reply->authority);
	FS_NEED(file);
	struct fs_error *error = fd < 0 ? NULL : fs_write_all(fd, file, strlen(file));
	if (error)
		return fs_error_remedy(
			fs_error_wrap(error, "token %s was created, but not saved", reply->token->id),
			"revoke it, and create another");

	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	const char *summary = fs_token_summary(&page, reply->token);
	if (invocation->json) {
		json_t *secret = FS_JSON_OBJECT({ "token_file", fs_json_optional(fd < 0 ? file : "") });
		fs_page_json(&page, fs_json_merge(fs_token_json(reply->token), secret), false);
	} else if (fd >= 0) {
		fs_page_styled_line(&page, FS_STYLE_GOOD, "Created %s.", summary);
		fs_page_field(&page, "Token file", arguments->output);
	} else {
		fs_remark("Created %s. It cannot be shown again.", summary);
		for (char *rest = (char *)file, *line; (line = fs_text_next_line(&rest));)
			fs_page_line(&page, "%s", line);
	}
	return fs_page_print(&page);
}

static struct fs_error *create(const struct fs_invocation *invocation)
{
	const char *path = invocation->token.output;
	if (!invocation->token.role)
		return fs_error_remedy(fs_error_new(FS_USAGE, "--role is missing"),
				       "give agent, reader or operator");
	if (!path || fs_equal(path, "-"))
		return create_into(invocation, -1);
	/* First, so that no token is made that cannot be saved; and never over another. */
	FS_AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return fs_error_remedy(fs_error_os(errno, "create %s", path),
				       "give --output a new file in a directory that you can write to");
	struct fs_error *error = create_into(invocation, fd);
	if (error && lseek(fd, 0, SEEK_CUR) == 0)
		unlink(path);
	return error;
}

static struct fs_error *list(const struct fs_invocation *invocation)
{
	Fs__ListTokensRequest request = FS__LIST_TOKENS_REQUEST__INIT;
	request.with_revoked = invocation->token.all;
	void *reply = NULL;
	FS_TRY(call(invocation, "ListTokens", &request.base, &reply));
	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	fs_tokens_put(&page, reply, invocation->json);
	return fs_page_print(&page);
}

static struct fs_error *revoke_one(const struct fs_invocation *invocation)
{
	Fs__RevokeTokenRequest request = FS__REVOKE_TOKEN_REQUEST__INIT;
	if (invocation->operands.count < 2)
		return fs_error_remedy(fs_error_new(FS_USAGE, "the token's ID is missing"),
				       "find it with '" FS_CLI_NAME " token list'");
	FS_NEED(request.token = fs_text_clean(invocation->arena, invocation->operands.items[1], FS_NAME_MAX));
	FS_TRY(fs_invocation_user(invocation, &request.user));
	void *answer = NULL;
	FS_TRY(call(invocation, "RevokeToken", &request.base, &answer));
	const Fs__TokensReply *reply = answer;
	FS_TRY(fs_reply_needs(reply && reply->n_tokens ? reply->tokens : NULL, "token"));
	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	if (invocation->json)
		fs_page_json(&page, fs_token_json(reply->tokens[0]), false);
	else
		fs_page_styled_line(&page, FS_STYLE_GOOD, "Revoked %s.",
				    fs_token_summary(&page, reply->tokens[0]));
	return fs_page_print(&page);
}

static struct fs_error *run(struct fs_invocation *invocation)
{
	const struct fs_token_arguments *arguments = &invocation->token;
	const struct fs_strings *words = &invocation->operands;
	const char *verb = words->count ? words->items[0] : "list";
	bool creates = fs_equal(verb, "create"), lists = fs_equal(verb, "list"),
	     revokes = fs_equal(verb, "revoke");
	if (!revokes && (words->count > 1 || !(creates || lists)))
		return fs_error_remedy(
			fs_error_new(FS_USAGE, "unexpected argument '%s'", words->items[creates || lists]),
			SEE_HELP);
	if (!creates && (arguments->role || arguments->name || arguments->host || arguments->output))
		return fs_error_remedy(
			fs_error_new(FS_USAGE, "--role, --name, --host and --output are for 'token create'"),
			SEE_HELP);
	if (!lists && arguments->all)
		return fs_error_remedy(fs_error_new(FS_USAGE, "--all is for 'token list'"), SEE_HELP);
	return creates ? create(invocation) : lists ? list(invocation) : revoke_one(invocation);
}

static struct fs_error *check_role(const char *name)
{
	if (fs_role_named(name))
		return NULL;
	return fs_error_remedy(fs_error_new(FS_USAGE, "there is no role '%s'", name),
			       "give agent, reader or operator");
}

// clang-format off
static const struct fs_option token_options[] = {
	{ .name = "role", .arg = "agent|reader|operator", FS_OPTION_TEXT(struct fs_invocation, token.role),
	  .check = check_role, .command_line_only = true, .help = "What a new token may do" },
	{ .name = "host", .arg = "NAME", FS_OPTION_TEXT(struct fs_invocation, token.host),
	  .check = fs_name_check, .command_line_only = true,
	  .help = "Let an agent's token speak only for the host of this name" },
	{ .name = "name", .arg = "NAME", FS_OPTION_TEXT(struct fs_invocation, token.name),
	  .check = fs_name_check, .command_line_only = true,
	  .help = "Its name in the list and the audit log (default its role and ID)" },
	{ .name = "output", .letter = 'o', .arg = "FILE", FS_OPTION_TEXT(struct fs_invocation, token.output),
	  .command_line_only = true, .help = "Write it to this new file, mode 0600, and not to standard output" },
	{ .name = "all", FS_OPTION_FLAG(struct fs_invocation, token.all), .command_line_only = true,
	  .help = "List the revoked tokens too" },
	{ 0 },
};
// clang-format on

const struct fs_command fs_token_command = {
	.name = "token",
	.operands = { "[VERB]", "[ID]" },
	.usage = "create --role ROLE [OPTION]...\nlist [OPTION]...\nrevoke ID|NAME [OPTION]...",
	.verbs = "create|list|revoke",
	.summary = "Create, list and revoke tokens",
	.description = "'create' makes a token file. The aggregator keeps only the token's hash, so it\n"
		       "cannot be shown again. 'revoke' takes effect at once, and ends the token's\n"
		       "inspections. The last operator token cannot be revoked. Needs operator.token.",
	.example = "token create --role agent --host web-1 -o web-1.token",
	.more_examples = "token list\ntoken revoke 3f9a61c07be2",
	.options = token_options,
	.takes_no_filters = true,
	.run = run,
};
