#include "agent/enrol/enrol.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "agent/core/installation.h"
#include "agent/core/record.h"
#include "agent/enrol/unit.h"
#include "agent/uplink/origin.h"
#include "common/base/config.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "proto/labels.h"
#include "proto/rpc/client.h"
#include "proto/rpc/servers.h"

#define CONFIG_DIR FS_CORE_RECORD_DIR
#define CONFIG_FILE "agent.conf"
#define TOKEN_FILE "agent.token"
#define CONFIG_PATH CONFIG_DIR "/" CONFIG_FILE
#define TOKEN_PATH CONFIG_DIR "/" TOKEN_FILE
#define CALL_TIMEOUT (30 * FS_SECOND)

#define CONFIG_HEADING                                                                                       \
	"# The settings of " FS_AGENT_UNIT ". After a change:\n"                                             \
	"#     systemctl reload fleetstack-agent\n"                                                          \
	"# 'man fleetstack-agent' has every key. Enrolling again keeps the lines that you add.\n"

struct settings {
	struct fs_strings servers;
	const char *token_file, *host_name;
	struct fs_tls_settings tls;
	bool allow_plain_tcp, help;
};

// clang-format off
static const struct fs_option rows[] = {
	{ .name = "server", .arg = "URL", FS_OPTION_LIST(struct settings, servers), .check = fs_servers_check,
	  .help = "The aggregator: tls+tcp://HOST:PORT, tcp://HOST:PORT or ipc://PATH. Of a cluster give several, "
		  "also with commas" },
	{ .name = "token-file", .arg = "FILE", FS_OPTION_TEXT(struct settings, token_file),
	  .help = "An agent's token file, or - for standard input. It is copied, so you may then delete it" },
	FS_TLS_OPTIONS(struct settings, tls),
	{ .name = "host-name", .arg = "NAME", FS_OPTION_TEXT(struct settings, host_name), .check = fs_name_check,
	  .help = "This host's name in the fleet (default the system's)" },
	{ .name = "allow-plain-tcp", FS_OPTION_FLAG(struct settings, allow_plain_tcp),
	  .help = "Allow a tcp:// server beyond loopback, which is not encrypted" },
	{ .name = "help", .letter = 'h', FS_OPTION_FLAG(struct settings, help),
	  .help = "Print this text and exit" },
	{ 0 },
};
// clang-format on

const struct fs_manual fs_enrol_manual = {
	.program = "fleetstack-agent",
	.command = FS_ENROL_COMMAND,
	.heading = "Commands",
	.usage = "--server URL --token-file FILE [OPTION]...",
	.summary = "Watch this whole host, now and after each boot",
	.description = "Tries the aggregator with the token, and changes nothing unless that works. Then\n"
		       "it writes " CONFIG_PATH " and a private copy of the token, selects\n"
		       "--all, installs the core handler, and enables and starts the agent's systemd\n"
		       "unit. It says each thing that it does.\n\n"
		       "Run it again to change the server or the token. The config file's other lines\n"
		       "stay, and so does a selection of processes that it has.",
	.examples = FS_ENROL_COMMAND " --server tls+tcp://ops.example.com:7411 \\\n"
				     "    --token-file agent.token",
	.tables = { { "Options", rows } },
	.section = 8,
};

struct enrolment {
	struct fs_arena arena;
	struct settings settings;
	struct fs_buffer token, config;
	struct fs_enrolled_settings agent;
	struct fs_credentials credentials;
	const char *reached; /* the aggregator that answered */
};

static void fs_cleanup_enrolment(struct enrolment *enrolment)
{
	fs_buffer_fini(&enrolment->token);
	fs_buffer_fini(&enrolment->config);
	fs_arena_fini(&enrolment->arena);
}

static struct fs_error *check_wish(const struct fs_options *options, const struct settings *settings)
{
	if (options->words.count || options->after_dashes || !settings->servers.count ||
	    !settings->token_file)
		return fs_error_remedy(
			fs_error_new(FS_USAGE, FS_ENROL_COMMAND
				     " takes --server URL and --token-file FILE, and no operand"),
			"see '" FS_ENROL_COMMAND " --help'");
	if (geteuid() != 0)
		return fs_error_remedy(
			fs_error_new(FS_DENIED, "enrolling changes settings of the whole host"),
			"run this as root");
	return fs_host_has_systemd() ? fs_unit_check() : NULL;
}

/* Once, as it may be a pipe. */
static struct fs_error *read_token(const char *path, struct fs_buffer *out)
{
	FS_TRY(fs_equal(path, "-") ? fs_file_read_all(STDIN_FILENO, FS_MIB, out)
				   : fs_file_read(AT_FDCWD, path, FS_MIB, out));
	return out->size ? NULL
			 : fs_error_remedy(fs_error_new(FS_MALFORMED, "the token file is empty"),
					   "give --token-file a copy of agent.token from the aggregator's "
					   "data directory");
}

static struct fs_error *draft_config(const struct settings *settings, struct fs_buffer *out)
{
	if (access(CONFIG_PATH, F_OK) == 0)
		FS_TRY(fs_file_read_text(CONFIG_PATH, FS_MIB, out));
	else
		fs_buffer_puts(out, CONFIG_HEADING);
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *servers = NULL;
	FS_TRY(fs_servers_join(&arena, &settings->servers, &servers)
		       ?: fs_config_set(out, "server", servers));
	FS_TRY(fs_config_set(out, "token-file", TOKEN_PATH));
	FS_TRY(fs_tls_settings_write(&settings->tls, out));
	if (settings->host_name)
		FS_TRY(fs_config_set(out, "host-name", settings->host_name));
	return settings->allow_plain_tcp ? fs_config_set(out, "allow-plain-tcp", "true") : NULL;
}

/* A path under which `data` can be read while *ret_fd is open. */
static struct fs_error *lend(struct fs_arena *arena, const struct fs_buffer *data, int *ret_fd,
			     const char **ret_path)
{
	FS_TRY(fs_file_in_memory(data->data, data->size, ret_fd));
	FS_NEED(*ret_path = fs_arena_printf(arena, "/proc/self/fd/%d", *ret_fd));
	return NULL;
}

/* So that a message names the file that the operator knows, and not our copy of it. Passes `error` on. */
static struct fs_error *rename_file(struct fs_error *error, const char *copy, const char *original)
{
	for (struct fs_error *link = error; link; link = link->cause) {
		const char *at = strstr(link->message, copy);
		char *renamed = NULL;
		if (!at || asprintf(&renamed, "%.*s%s%s", (int)(at - link->message), link->message, original,
				    at + strlen(copy)) < 0)
			continue;
		free(link->message);
		link->message = renamed;
	}
	return error;
}

static struct fs_error *read_as_agent(struct enrolment *enrolment, fs_settings_reader *read_settings)
{
	struct fs_arena *arena = &enrolment->arena;
	FS_AUTO(fd) int config_fd = -1;
	FS_AUTO(fd) int token_fd = -1;
	const char *config = "", *token = "";
	FS_TRY(lend(arena, &enrolment->config, &config_fd, &config));
	FS_TRY(lend(arena, &enrolment->token, &token_fd, &token));
	const struct fs_uplink_settings *uplink = &enrolment->agent.uplink;
	struct fs_error *error = read_settings(arena, config, token, &enrolment->agent)
					 ?: fs_credentials_gather(arena, token, &uplink->tls, uplink->server,
								  &enrolment->credentials);
	return rename_file(rename_file(error, config, CONFIG_PATH), token, enrolment->settings.token_file);
}

/* With neither a batch nor a status, so the aggregator learns of no host that may never report. */
static struct fs_error *try_server(struct enrolment *enrolment)
{
	FS_AUTO(rpc_client) struct fs_rpc_client *client = NULL;
	Fs__PushRequest request = FS__PUSH_REQUEST__INIT;
	FS_TRY(fs_rpc_client_open(enrolment->agent.uplink.server, &enrolment->credentials, &client));
	struct fs_rpc_call call = { &fs__ingest__descriptor, "Push", &request.base, CALL_TIMEOUT,
				    .arena = &enrolment->arena };
	FS_TRY(fs_rpc_call(client, &call));
	FS_NEED(enrolment->reached = fs_arena_strdup(&enrolment->arena, fs_rpc_client_url(client)));
	const char *bound = ((const Fs__PushReply *)call.reply)->only_host;
	struct fs_origin origin = { 0 };
	FS_TRY(fs_origin_identify(&origin, &enrolment->arena, enrolment->agent.uplink.host_name));
	if (!*bound || fs_equal(bound, origin.host.name))
		return NULL;
	return fs_error_remedy(fs_error_new(FS_DENIED, "the token is bound to the host %s, and this is %s",
					    bound, origin.host.name),
			       "use this host's own token, or give --host-name");
}

static struct fs_error *prepare(struct enrolment *enrolment, fs_settings_reader *read_settings)
{
	FS_TRY(read_token(enrolment->settings.token_file, &enrolment->token));
	FS_TRY(draft_config(&enrolment->settings, &enrolment->config));
	FS_TRY(read_as_agent(enrolment, read_settings));
	FS_TRY(try_server(enrolment));
	return enrolment->agent.selects ? NULL : fs_config_set(&enrolment->config, "all", "true");
}

static struct fs_error *save(int dir, const char *name, const struct fs_buffer *text, bool *changed)
{
	FS_AUTO(buffer) struct fs_buffer old = { 0 };
	struct stat status;
	if (!fs_failed(fs_file_read(dir, name, FS_MIB, &old)) && old.size == text->size &&
	    memcmp(old.data, text->data, old.size) == 0 && fstatat(dir, name, &status, 0) == 0 &&
	    status.st_uid == 0 && !(status.st_mode & (S_IRWXG | S_IRWXO))) {
		printf(CONFIG_DIR "/%s is right already.\n", name);
		return NULL;
	}
	FS_TRY(fs_file_replace(dir, name, text->data, text->size, true));
	printf("Wrote " CONFIG_DIR "/%s, which only root can read.\n", name);
	*changed = true;
	return NULL;
}

static struct fs_error *save_all(const struct enrolment *enrolment, bool *ret_changed)
{
	FS_AUTO(fd) int dir = -1;
	mkdir(CONFIG_DIR, 0755); /* the aggregator's user reads its config there too */
	FS_TRY(fs_dir_open(CONFIG_DIR, &dir));
	FS_TRY(save(dir, TOKEN_FILE, &enrolment->token, ret_changed));
	FS_TRY(save(dir, CONFIG_FILE, &enrolment->config, ret_changed));
	puts(enrolment->agent.selects ? "Kept the selection of processes that the config file has."
				      : "Selected --all: every process on this host is watched.");
	return NULL;
}

static struct fs_error *start_agent(bool restarts)
{
	if (fs_host_has_systemd())
		return fs_unit_bring_up(restarts);
	puts("systemd is not running, so no agent was started. Have this run at each boot:\n"
	     "  fleetstack-agent --config " CONFIG_PATH);
	return NULL;
}

struct fs_error *fs_enrol_command(int argc, char **argv, fs_settings_reader *read_settings)
{
	FS_AUTO(enrolment) struct enrolment enrolment = { 0 };
	struct fs_options options = { .settings = &enrolment.settings, .arena = &enrolment.arena };
	fs_options_add(&options, rows);
	FS_TRY(fs_options_parse(&options, argc, argv));
	if (enrolment.settings.help)
		return fs_manual_print_help(&fs_enrol_manual);
	FS_TRY(check_wish(&options, &enrolment.settings));
	signal(SIGPIPE, SIG_IGN); /* nor does a closed pipe leave the work half done */
	umask(022);
	struct fs_error *error = prepare(&enrolment, read_settings);
	if (error)
		return fs_error_wrap(error, "nothing was changed");
	printf("The aggregator at %s accepts the token.\n", enrolment.reached);

	bool changed = false;
	FS_TRY(save_all(&enrolment, &changed));
	/* Where the pattern cannot be set, as in a container, the host's profiles are still worth having. */
	FS_AUTO(error)
	struct fs_error *no_handler = fs_core_handler_install(enrolment.agent.uplink.state_dir);
	FS_TRY(start_agent(changed));
	fflush(stdout);
	return no_handler
		       ? fs_error_wrap(fs_take(no_handler), "the host is enrolled without the core handler")
		       : NULL;
}
