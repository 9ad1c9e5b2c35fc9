#include "cli/commands/invocation.h"

#include <pwd.h>

#include "cli/commands/range.h"
#include "cli/render/output.h"
#include "common/base/config.h"
#include "common/base/text.h"
#include "proto/control.pb-c.h"
#include "proto/labels.h"
#include "proto/rpc/address.h"
#include "proto/rpc/client.h"

#define SETTINGS struct fs_invocation

// clang-format off
const struct fs_option fs_filter_options[] = {
	{ .name = "since", .arg = "TIME", FS_OPTION_TEXT(SETTINGS, since), .check = fs_moment_check,
	  .command_line_only = true,
	  .help = "From this long ago (90m, 1h30m, 2d), or from this time (yesterday, 14:05, "
		  "'2026-03-01 14:05', RFC 3339, epoch seconds); local without a zone" },
	{ .name = "until", .arg = "TIME", FS_OPTION_TEXT(SETTINGS, until), .check = fs_moment_check,
	  .command_line_only = true, .help = "Up to then (default now)" },
	{ .name = "service", .arg = "GLOB", FS_OPTION_LIST(SETTINGS, services), .check = fs_name_check,
	  .command_line_only = true, .help = "Only these services" },
	{ .name = "host", .arg = "GLOB", FS_OPTION_LIST(SETTINGS, hosts), .check = fs_name_check,
	  .command_line_only = true, .help = "Only these hosts" },
	{ .name = "release", .arg = "GLOB", FS_OPTION_LIST(SETTINGS, releases), .check = fs_name_check,
	  .command_line_only = true, .help = "Only these releases" },
	{ .name = "label", .arg = "KEY=VALUE", FS_OPTION_LIST(SETTINGS, labels), .check = fs_label_check,
	  .command_line_only = true, .help = "Only with this label" },
	{ .name = "limit", .arg = "N", FS_OPTION_UINT(SETTINGS, limit, 0, UINT32_MAX),
	  .command_line_only = true, .help = "At most this many rows; 0 for all" },
	{ 0 },
};

const struct fs_option fs_common_options[] = {
	{ .name = "json", FS_OPTION_FLAG(SETTINGS, json), .command_line_only = true, .help = "Print JSON" },
	{ .name = "server", .arg = "URL", FS_OPTION_TEXT(SETTINGS, server), .check = fs_address_check,
	  .preset = FS_DEFAULT_SERVER, .help = "The aggregator; also from FLEETSTACK_SERVER" },
	{ .name = "token-file", .arg = "FILE", FS_OPTION_TEXT(SETTINGS, token_file),
	  .help = "A copy of reader.token or operator.token; also from FLEETSTACK_TOKEN_FILE" },
	FS_TLS_OPTIONS(SETTINGS, tls),
	{ .name = "allow-plain-tcp", FS_OPTION_FLAG(SETTINGS, allow_plain_tcp),
	  .help = "Allow a tcp:// server beyond loopback, which is not encrypted" },
	{ .name = "timeout", .arg = "DURATION", .preset = "15s",
	  FS_OPTION_DURATION(SETTINGS, timeout, 10 * FS_MILLISECOND, 10 * FS_MINUTE),
	  .help = "How long to wait for the answer" },
	{ .name = "config", .arg = "FILE", FS_OPTION_TEXT(SETTINGS, config), .command_line_only = true,
	  .help = "Read server, token-file, tls-ca, tls-name, allow-plain-tcp and timeout from this file "
		  "(default ~/.config/fleetstack/config)" },
	{ .name = "version", FS_OPTION_FLAG(SETTINGS, version), .command_line_only = true,
	  .help = "Print the version and exit" },
	{ .name = "help", .letter = 'h', FS_OPTION_FLAG(SETTINGS, help), .command_line_only = true,
	  .help = "Print this text and exit" },
	{ 0 },
};
// clang-format on

static struct fs_error *take_variable(struct fs_options *options, const char *variable, const char *option)
{
	const char *value = getenv(variable);
	int index = fs_options_find(options, option);
	if (!value || !*value || (options->given >> index & 1))
		return NULL;
	options->given |= UINT64_C(1) << index;
	struct fs_error *error =
		fs_option_set(options->rows[index], value, options->settings, options->arena);
	return error ? fs_error_wrap(error, "%s", variable) : NULL;
}

const char *fs_invocation_config_path(const struct fs_invocation *invocation)
{
	if (invocation->config)
		return invocation->config;
	const char *base = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME") ?: "";
	return base && *base == '/'
		       ? fs_arena_printf(invocation->arena, "%s/fleetstack/config", base)
		       : fs_arena_printf(invocation->arena, "%s/.config/fleetstack/config", home);
}

struct fs_error *fs_invocation_complete(struct fs_invocation *invocation, struct fs_options *options)
{
	FS_TRY(take_variable(options, "FLEETSTACK_SERVER", "server"));
	FS_TRY(take_variable(options, "FLEETSTACK_TOKEN_FILE", "token-file"));
	const char *path = fs_invocation_config_path(invocation);
	FS_NEED(path);
	bool must_exist = invocation->config && invocation->command != &fs_login_command;
	return must_exist || access(path, F_OK) == 0 ? fs_config_load(options, path) : NULL;
}

struct fs_error *fs_invocation_filter(const struct fs_invocation *invocation, Fs__Filter **ret)
{
	Fs__Filter *filter;
	FS_NEED(FS_MESSAGE_NEW(invocation->arena, filter, filter));
	FS_TRY(fs_range_encode(invocation->arena, invocation->since, invocation->until, filter));
	filter->span_ns = invocation->command->default_span;
	filter->lines = invocation->lines;
	filter->kernel = invocation->kernel;
	filter->limit = (uint32_t)invocation->limit;
	filter->services = invocation->services.items;
	filter->n_services = invocation->services.count;
	filter->hosts = invocation->hosts.items;
	filter->n_hosts = invocation->hosts.count;
	filter->releases = invocation->releases.items;
	filter->n_releases = invocation->releases.count;
	filter->by = invocation->profile.by ?: "";
	filter->by_total = invocation->profile.sort == FS_SORT_TOTAL;
	filter->focus = invocation->profile.focus.items;
	filter->n_focus = invocation->profile.focus.count;
	filter->ignore = invocation->profile.ignore.items;
	filter->n_ignore = invocation->profile.ignore.count;
	FS_TRY(fs_labels_parse(invocation->arena, invocation->labels.items, invocation->labels.count,
			       &filter->labels, &filter->n_labels));
	if (filter->n_labels < invocation->labels.count)
		return fs_error_remedy(fs_error_new(FS_USAGE, "--label names one key twice"),
				       "give each key once; its value may be a glob");
	*ret = filter;
	return NULL;
}

struct fs_error *fs_invocation_open_client(const struct fs_invocation *invocation, enum fs_role role,
					   struct fs_rpc_client **ret)
{
	if (!invocation->allow_plain_tcp)
		FS_TRY(fs_address_require_private(invocation->server));
	if (!invocation->token_file)
		return fs_error_new(FS_UNAUTHENTICATED,
				    "no token; fix: run '" FS_CLI_NAME
				    " login URL --token-file FILE' with a copy of %s.token "
				    "from the aggregator's data directory",
				    fs_role_name(role));
	struct fs_credentials credentials;
	FS_TRY(fs_credentials_gather(invocation->arena, invocation->token_file, &invocation->tls,
				     invocation->server, &credentials));
	return fs_rpc_client_open(invocation->server, &credentials, ret);
}

struct fs_error *fs_invocation_call(const struct fs_invocation *invocation, const char *method,
				    const ProtobufCMessage *request, void **ret_reply)
{
	bool is_query = protobuf_c_service_descriptor_get_method_by_name(&fs__query__descriptor, method);
	FS_AUTO(rpc_client) struct fs_rpc_client *client = NULL;
	FS_TRY(fs_invocation_open_client(invocation, is_query ? FS_ROLE_READER : FS_ROLE_OPERATOR, &client));
	struct fs_rpc_call rpc = { is_query ? &fs__query__descriptor : &fs__control__descriptor, method,
				   request, invocation->timeout, .arena = invocation->arena };
	FS_WAITING("the aggregator");
	FS_TRY(fs_rpc_call(client, &rpc));
	*ret_reply = rpc.reply;
	return NULL;
}

struct fs_error *fs_invocation_check_understood(const struct fs_invocation *invocation,
						const Fs__Scope *scope)
{
	const struct fs_profile_arguments *profile = &invocation->profile;
	const struct {
		const char *name;
		bool given;
	} options[] = {
		{ "list", invocation->crash.list },
		{ "occurrence", invocation->crash.occurrence },
		{ "focus", profile->focus.count },
		{ "ignore", profile->ignore.count },
		{ "by", profile->by },
		{ "sort", profile->sort != FS_SORT_SELF },
		{ "kernel", invocation->kernel },
		{ "lines", invocation->lines },
	};
	FS_TRY(fs_reply_needs(scope, "scope"));
	for (size_t i = 0; i < FS_COUNT(options) && !scope->revision; i++)
		if (options[i].given)
			return fs_error_remedy(fs_error_new(FS_UNSUPPORTED,
							    "the aggregator is too old to understand --%s",
							    options[i].name),
					       "upgrade the aggregator, or leave the option out");
	return NULL;
}

json_t *fs_retention_json(const Fs__Scope *scope)
{
	return FS_JSON_OBJECT({ "resolution_seconds",
				scope->resolution_ns ? fs_json_seconds(scope->resolution_ns) : json_null() },
			      { "note", fs_json_optional(scope->note) });
}

static struct fs_error *render_json(struct fs_page *page, const struct fs_renderer *renderer,
				    const void *reply, const Fs__Scope *scope)
{
	json_t *answer = NULL;
	FS_TRY(renderer->json(page, reply, &answer));
	json_t *range = FS_JSON_OBJECT({ "since", fs_json_time(scope->since_ns) },
				       { "until", fs_json_time(scope->until_ns) },
				       { "total", fs_json_count(scope->total) },
				       { "empty_reason", fs_json_optional(scope->empty_reason) });
	range = fs_json_merge(range, fs_retention_json(scope));
	answer = fs_json_merge(answer, FS_JSON_OBJECT({ "scope", range }));
	fs_page_json(page, answer, false);
	return NULL;
}

struct fs_error *fs_invocation_render(const struct fs_invocation *invocation, struct fs_page *page,
				      const struct fs_renderer *renderer, const void *reply)
{
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it overlooks that an error is never NULL
	const ProtobufCMessageDescriptor *type = ((const ProtobufCMessage *)reply)->descriptor;
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field_by_name(type, "scope");
	const Fs__Scope *scope = *(const Fs__Scope *const *)((const char *)reply + field->offset);
	FS_TRY(fs_invocation_check_understood(invocation, scope));
	if (!invocation->json) {
		fs_page_paragraph(page, 0, scope->note);
		fs_page_paragraph(page, 0, scope->empty_reason);
	}
	return invocation->json ? render_json(page, renderer, reply, scope) : renderer->text(page, reply);
}

struct fs_error *fs_invocation_ask(const struct fs_invocation *invocation, const char *method,
				   const ProtobufCMessage *request, const struct fs_renderer *renderer,
				   const void **ret_reply)
{
	void *reply = NULL;
	FS_TRY(fs_invocation_call(invocation, method, request, &reply));
	if (ret_reply)
		*ret_reply = reply;
	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	FS_TRY(fs_invocation_render(invocation, &page, renderer, reply));
	return fs_page_print(&page);
}

struct fs_error *fs_invocation_ask_filtered(const struct fs_invocation *invocation, const char *method,
					    const struct fs_renderer *renderer)
{
	Fs__Filter *filter = NULL;
	FS_TRY(fs_invocation_filter(invocation, &filter));
	return fs_invocation_ask(invocation, method, &filter->base, renderer, NULL);
}

struct fs_error *fs_invocation_crash_id(const struct fs_invocation *invocation, const char **ret)
{
	*ret = invocation->operands.items[0];
	if (**ret && !(*ret)[strspn(*ret, "0123456789abcdefABCDEF")])
		return NULL;
	return fs_error_remedy(fs_error_new(FS_GONE, "no crash has the ID '%s'", *ret),
			       "list them with 'fleetstack crashes'");
}

struct fs_error *fs_invocation_user(const struct fs_invocation *invocation, const char **ret)
{
	const struct passwd *account = getpwuid(getuid());
	const char *name = getuid() == 0 ? getenv("SUDO_USER") : NULL;
	if (!name || !*name)
		name = account ? account->pw_name : fs_arena_printf(invocation->arena, "UID %u", getuid());
	FS_NEED(name && (*ret = fs_text_clean(invocation->arena, name, FS_NAME_MAX)));
	return NULL;
}
