#include "aggregator/settings.h"

#include "aggregator/alert/http.h"
#include "common/base/config.h"
#include "common/base/file.h"
#include "proto/rpc/address.h"

#define SETTINGS struct fs_aggregator_settings

// clang-format off
static const struct fs_option aggregator_options[] = {
	{ .name = "listen", .arg = "URL", FS_OPTION_LIST(SETTINGS, listen), .check = fs_address_check,
	  .help = "Where agents and the CLI connect: tls+tcp://ADDRESS:PORT, tcp://ADDRESS:PORT or "
		  "ipc://PATH (default " FS_DEFAULT_SERVER ")" },
	{ .name = "allow-plain-tcp", FS_OPTION_FLAG(SETTINGS, allow_plain_tcp),
	  .help = "Allow tcp:// beyond loopback, which is not encrypted" },
	{ .name = "data-dir", .arg = "DIR", FS_OPTION_TEXT(SETTINGS, data_dir),
	  .help = "Where the store and the token files are (default /var/lib/fleetstack/aggregator for "
		  "root, else ~/.local/state/fleetstack/aggregator)" },
	{ .name = "webhook", .arg = "URL", FS_OPTION_LIST(SETTINGS, alerts.webhooks),
	  .check = fs_http_check_url, .help = "Post here when a crash is seen for the first time" },
	{ .name = "webhook-secret-file", .arg = "FILE", FS_OPTION_TEXT(SETTINGS, alerts.webhook_secret_file),
	  .help = "Sign posts with the Standard Webhooks secret in this file" },
	{ .name = "config", .arg = "FILE", FS_OPTION_TEXT(SETTINGS, config), .command_line_only = true,
	  .help = "Read these options as 'key = value' lines" },
	{ .name = "check-config", FS_OPTION_FLAG(SETTINGS, check_config), .command_line_only = true,
	  .help = "Check the settings and exit" },
	{ .name = "version", FS_OPTION_FLAG(SETTINGS, version), .command_line_only = true,
	  .help = "Print the version and exit" },
	{ .name = "help", .letter = 'h', FS_OPTION_FLAG(SETTINGS, help), .command_line_only = true,
	  .help = "Print this text and exit" },
	{ 0 },
};
// clang-format on

void fs_aggregator_print_help(void)
{
	struct fs_options options = { 0 };
	fs_options_add(&options, aggregator_options);
	fputs("Usage: " FS_AGGREGATOR_NAME " [OPTION]...\n\n"
	      "Merges the stacks and crashes that agents send, alerts on a new crash, and\n"
	      "answers the fleetstack command. The first start writes agent.token, reader.token\n"
	      "and operator.token into the data directory.\n\n",
	      stdout);
	fs_options_print_help(&options, stdout);
	fputs("\nExample:\n  " FS_AGGREGATOR_NAME " --listen tls+tcp://0.0.0.0:7411 \\\n"
	      "      --webhook https://alerts.example.com/fleetstack\n",
	      stdout);
}

struct fs_error *fs_aggregator_settings_load(struct fs_aggregator_settings *settings, struct fs_arena *arena,
					     int argc, char **argv)
{
	struct fs_options options = { .settings = settings, .arena = arena };
	fs_options_add(&options, aggregator_options);
	FS_TRY(fs_options_parse(&options, argc, argv));
	if (settings->help || settings->version)
		return NULL;
	const char *extra = options.words.count	   ? options.words.items[0]
			    : options.after_dashes ? options.after_dashes[0]
						   : NULL;
	if (extra)
		return fs_error_remedy(fs_error_new(FS_USAGE, "unexpected argument '%s'", extra),
				       "see --help");
	if (settings->config)
		FS_TRY(fs_config_load(&options, settings->config));
	if (settings->alerts.webhook_secret_file && !settings->alerts.webhooks.count)
		return fs_error_remedy(fs_error_new(FS_USAGE, "there is a webhook secret but no webhook"),
				       "add --webhook URL");
	if (!settings->listen.count)
		FS_TRY(fs_strings_add(&settings->listen, arena, FS_DEFAULT_SERVER));
	for (size_t i = 0; i < settings->listen.count && !settings->allow_plain_tcp; i++)
		FS_TRY(fs_address_require_private(settings->listen.items[i]));
	FS_NEED(settings->data_dir = settings->data_dir ?: fs_default_state_dir(arena, "aggregator"));
	return NULL;
}
