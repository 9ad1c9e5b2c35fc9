/* fleetstack login: tries a server and a token, and writes them into the user's config file. */
#include <errno.h>
#include <libgen.h>

#include "cli/commands/invocation.h"
#include "cli/render/output.h"
#include "common/base/config.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "proto/rpc/servers.h"

/* NULL, with errno set, if there is no such file. */
static const char *real_path(struct fs_arena *arena, const char *path)
{
	char resolved[PATH_MAX];
	return realpath(path, resolved) ? fs_arena_strdup(arena, resolved) : NULL;
}

/* Not the real path: a link, as to a mounted secret, may lead elsewhere tomorrow. */
static const char *absolute_path(struct fs_arena *arena, const char *path)
{
	const char *here = *path == '/' ? NULL : real_path(arena, ".");
	return here ? fs_arena_printf(arena, "%s/%s", here, path) : path;
}

/* Through a link, as a repository of dotfiles has them. */
static struct fs_error *save(struct fs_arena *arena, const char *path, const struct fs_buffer *text)
{
	path = real_path(arena, path) ?: path;
	char *folder = fs_arena_strdup(arena, path);
	FS_NEED(folder && !text->failed);
	FS_AUTO(fd) int dir = -1;
	struct fs_error *error =
		fs_dir_open(dirname(folder), &dir)
			?: fs_file_replace(dir, fs_path_name(path), text->data, text->size, true);
	return error ? fs_error_wrap(error, "save %s", path) : NULL;
}

/* What comes through a pipe can be read only once. Leaves `secret` empty for any other file. */
static struct fs_error *take_piped_token(struct fs_invocation *invocation, struct fs_buffer *secret,
					 int *ret_fd)
{
	const char *path = fs_equal(invocation->token_file, "-") ? "/dev/stdin" : invocation->token_file;
	struct stat status;
	if (!fs_equal(path, "/dev/stdin") && (stat(path, &status) < 0 || !S_ISFIFO(status.st_mode)))
		return NULL;
	FS_TRY(fs_equal(path, "/dev/stdin") ? fs_file_read_all(STDIN_FILENO, 64 * FS_KIB, secret)
					    : fs_file_read(AT_FDCWD, path, 64 * FS_KIB, secret));
	if (!secret->size)
		return fs_error_remedy(fs_error_new(FS_MALFORMED, "no token came through the pipe"),
				       "check the command that feeds it");
	FS_TRY(fs_file_in_memory(secret->data, secret->size, ret_fd));
	FS_NEED(invocation->token_file = fs_arena_printf(invocation->arena, "/proc/self/fd/%d", *ret_fd));
	return NULL;
}

static struct fs_error *count_hosts(const struct fs_invocation *invocation, uint64_t *ret)
{
	Fs__Filter filter = FS__FILTER__INIT;
	filter.limit = 1;
	void *reply = NULL;
	FS_TRY(fs_invocation_call(invocation, "Hosts", &filter.base, &reply));
	const Fs__HostsReply *hosts = reply;
	*ret = hosts && hosts->scope ? hosts->scope->total : 0;
	return NULL;
}

static struct fs_error *save_settings(const struct fs_invocation *invocation, const char *path)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (access(path, F_OK) == 0)
		FS_TRY(fs_file_read_text(path, FS_MIB, &text));
	FS_TRY(fs_config_set(&text, "server", invocation->server));
	FS_TRY(fs_config_set(&text, "token-file", invocation->token_file));
	FS_TRY(fs_tls_settings_write(&invocation->tls, &text));
	if (invocation->allow_plain_tcp)
		FS_TRY(fs_config_set(&text, "allow-plain-tcp", "true"));
	return save(invocation->arena, path, &text);
}

static void warn_if_hidden(const char *variable, const char *saved)
{
	const char *value = getenv(variable);
	if (value && *value && !fs_equal(value, saved))
		fs_remark("%s is set, and goes before what was saved; unset it.", variable);
}

static struct fs_error *report(const struct fs_invocation *invocation, const char *path, uint64_t hosts)
{
	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	if (invocation->json) {
		const char *token = fs_text_clean(invocation->arena, invocation->token_file, PATH_MAX);
		const char *config = fs_text_clean(invocation->arena, path, PATH_MAX);
		fs_page_json(&page,
			     FS_JSON_OBJECT({ "server", json_string(invocation->server) },
					    { "token_file", json_string(token) },
					    { "config", json_string(config) },
					    { "hosts", fs_json_count(hosts) }),
			     false);
		return fs_page_print(&page);
	}
	fs_page_styled_line(&page, FS_STYLE_GOOD, "Logged in to %s, which knows %s.", invocation->server,
			    fs_page_count(&page, hosts, "host", "hosts"));
	fs_page_field(&page, "Token file", invocation->token_file);
	fs_page_field(&page, "Saved in", path);
	return fs_page_print(&page);
}

static struct fs_error *run(struct fs_invocation *invocation)
{
	struct fs_arena *arena = invocation->arena;
	if (invocation->operands.count) {
		FS_TRY(fs_servers_check(invocation->operands.items[0]));
		FS_TRY(fs_servers_join(arena, &invocation->operands, &invocation->server));
	}
	if (!invocation->token_file)
		return fs_error_remedy(fs_error_new(FS_USAGE, "--token-file is missing"),
				       "give it a copy of reader.token from the aggregator's data directory");
	FS_AUTO(buffer) struct fs_buffer secret = { 0 };
	FS_AUTO(fd) int copy = -1;
	FS_TRY(take_piped_token(invocation, &secret, &copy));
	uint64_t hosts = 0;
	struct fs_error *error = count_hosts(invocation, &hosts);
	if (error)
		return fs_error_wrap(error, "nothing was saved");

	const char *path = fs_invocation_config_path(invocation);
	FS_NEED(path);
	if (secret.size) {
		FS_NEED(invocation->token_file = fs_arena_printf(arena, "%s.token", path));
		FS_TRY(save(arena, invocation->token_file, &secret));
	}
	warn_if_hidden("FLEETSTACK_SERVER", invocation->server);
	warn_if_hidden("FLEETSTACK_TOKEN_FILE", invocation->token_file);
	FS_NEED(invocation->token_file = absolute_path(arena, invocation->token_file));
	FS_TRY(save_settings(invocation, path));
	return report(invocation, path, hosts);
}

const struct fs_command fs_login_command = {
	.name = "login",
	.operands = { "[URL]" },
	.summary = "Save the aggregator's address and your token file",
	.description = "Tries the aggregator at URL with --token-file, and if it answers, saves both in\n"
		       "the config file for later commands. The file's other lines stay as they are.\n"
		       "With '--token-file -' the token is read from standard input, and kept beside the\n"
		       "config file, where only you can read it.",
	.example = "login tls+tcp://ops.example.com:7411 --token-file reader.token",
	.takes_no_filters = true,
	.run = run,
};
