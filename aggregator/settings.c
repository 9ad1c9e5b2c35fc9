#include "aggregator/settings.h"

#include "aggregator/alert/http.h"
#include "aggregator/alert/pagerduty.h"
#include "aggregator/alert/target.h"
#include "aggregator/databases.h"
#include "aggregator/upkeep/backup.h"
#include "aggregator/upkeep/keeper.h"
#include "aggregator/upkeep/migrate.h"
#include "common/base/config.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/monitor/monitor.h"
#include "proto/rpc/address.h"

#define SETTINGS struct fs_aggregator_settings

// clang-format off
static const struct fs_option aggregator_options[] = {
	{ .name = "listen", .arg = "URL", FS_OPTION_LIST(SETTINGS, listen), .check = fs_address_check,
	  .help = "Where agents and the CLI connect: tls+tcp://ADDRESS:PORT, tcp://ADDRESS:PORT or "
		  "ipc://PATH (default " FS_DEFAULT_SERVER ")" },
	{ .name = "allow-plain-tcp", FS_OPTION_FLAG(SETTINGS, allow_plain_tcp),
	  .help = "Allow tcp:// beyond loopback, which is not encrypted" },
	{ .name = "tls-cert", .arg = "FILE", FS_OPTION_TEXT(SETTINGS, tls.chain),
	  .help = "Your own certificate and then its chain, in PEM, for callers with --tls-ca. It is read "
		  "again when it changes" },
	{ .name = "tls-key", .arg = "FILE", FS_OPTION_TEXT(SETTINGS, tls.key), .help = "Its key, in PEM" },
	{ .name = "data-dir", .arg = "DIR", FS_OPTION_TEXT(SETTINGS, data_dir),
	  .help = "Where the store and the token files are (default /var/lib/fleetstack/aggregator for "
		  "root, else ~/.local/state/fleetstack/aggregator)" },
	{ .name = "keep-batches", .arg = "DURATION", FS_OPTION_DURATION(SETTINGS, retention.ages[FS_TIER_BATCHES], 0, FS_SPAN_MAX),
	  .help = "After this, keep only sums of profiles over 5 minutes" },
	{ .name = "keep-minutes", .arg = "DURATION", FS_OPTION_DURATION(SETTINGS, retention.ages[FS_TIER_MINUTES], 0, FS_SPAN_MAX),
	  .help = "After this, only sums over hours" },
	{ .name = "keep-hours", .arg = "DURATION", FS_OPTION_DURATION(SETTINGS, retention.ages[FS_TIER_HOURS], 0, FS_SPAN_MAX),
	  .help = "After this, only sums over days" },
	{ .name = "keep-profiles", .arg = "DURATION", FS_OPTION_DURATION(SETTINGS, retention.ages[FS_TIER_DAYS], 0, FS_SPAN_MAX),
	  .help = "After this, remove samples, exceptions and readings of memory" },
	{ .name = "keep-crashes", .arg = "DURATION", FS_OPTION_DURATION(SETTINGS, retention.ages[FS_TIER_CRASHES], 0, FS_SPAN_MAX),
	  .help = "After this, remove deaths and sent alerts; signatures stay, with examples" },
	{ .name = "keep-audit", .arg = "DURATION", FS_OPTION_DURATION(SETTINGS, retention.ages[FS_TIER_AUDIT], 0, FS_SPAN_MAX),
	  .help = "After this, remove lines of the audit log" },
	{ .name = "store-max-size", .arg = "SIZE", FS_OPTION_SIZE(SETTINGS, retention.size_max, 0, UINT64_C(1) << 50),
	  .help = "Thin and remove the oldest data sooner, to hold the store to this size" },
	{ .name = "cached-stacks", .arg = "N", .preset = FS_SPELL(FS_CACHED_STACKS), FS_OPTION_UINT(SETTINGS, store.cached_stacks, 16, 1 << 26),
	  .help = "Stacks to keep in memory, at about 400 bytes each" },
	{ .name = "metrics-listen", .arg = "ADDRESS:PORT", FS_OPTION_TEXT(SETTINGS, metrics_listen),
	  .check = fs_http_server_check, .help = FS_MONITOR_HELP },
	{ .name = "webhook", .arg = "URL", FS_OPTION_LIST(SETTINGS, alerts.webhooks),
	  .check = fs_target_check_url, .help = "Post alerts here" },
	{ .name = "webhook-secret-file", .arg = "FILE", FS_OPTION_TEXT(SETTINGS, alerts.webhook_secret_file),
	  .help = "Sign posts with the Standard Webhooks secret in this file" },
	{ .name = "alertmanager", .arg = "URL", FS_OPTION_LIST(SETTINGS, alerts.alertmanagers),
	  .check = fs_target_check_url, .help = "Alert this Prometheus Alertmanager; name each of a cluster" },
	{ .name = "alertmanager-resend", .arg = "DURATION", .preset = "1m",
	  FS_OPTION_DURATION(SETTINGS, alerts.resend, 100 * FS_MILLISECOND, 15 * FS_MINUTE),
	  .help = "How often to remind it of the crashes that are open" },
	{ .name = "slack", .arg = "URL", FS_OPTION_LIST(SETTINGS, alerts.slacks),
	  .check = fs_target_check_url, .help = "Alert this incoming webhook of Slack" },
	{ .name = "pagerduty", .arg = "KEY", FS_OPTION_LIST(SETTINGS, alerts.pagerduty_keys),
	  .check = fs_pagerduty_check, .help = "Alert the PagerDuty service with this routing key" },
	{ .name = "pagerduty-url", .arg = "URL", FS_OPTION_TEXT(SETTINGS, alerts.pagerduty_url),
	  .check = fs_http_check_url, .preset = "https://events.pagerduty.com/v2/enqueue",
	  .help = "Where its events go" },
	{ .name = "alert-burst", .arg = "N", .preset = "5", FS_OPTION_UINT(SETTINGS, alerts.rules.burst, 0, 1000000),
	  .help = "Alerts that a channel gets one by one in 10 minutes; the rest go into a digest" },
	{ .name = "digest-delay", .arg = "DURATION", .preset = "1m",
	  FS_OPTION_DURATION(SETTINGS, alerts.rules.digest_delay, 0, FS_DAY),
	  .help = "How long a digest gathers alerts" },
	{ .name = "spike-count", .arg = "N", .preset = "20",
	  FS_OPTION_UINT(SETTINGS, alerts.rules.spike_count, 0, 1000000000),
	  .help = "The fewest deaths in one window that are a spike; 0 for no such alerts" },
	{ .name = "spike-factor", .arg = "N", .preset = "5",
	  FS_OPTION_UINT(SETTINGS, alerts.rules.spike_factor, 2, 1000000),
	  .help = "How many times the usual number they must be" },
	{ .name = "spike-window", .arg = "DURATION", .preset = "10m",
	  FS_OPTION_DURATION(SETTINGS, alerts.rules.spike_window, FS_SECOND, 6 * FS_HOUR),
	  .help = "The length of that window" },
	{ .name = "stack-alert-percent", .arg = "N", .preset = "80",
	  FS_OPTION_UINT(SETTINGS, alerts.rules.stack_percent, 1, 100),
	  .help = "Warn when a thread uses more of its stack; 100 for never" },
	{ .name = "alert-new-exceptions", FS_OPTION_FLAG(SETTINGS, alerts.rules.new_exceptions),
	  .help = "Alert when an exception is thrown whose type and site the fleet has not seen" },
	{ .name = "alert-silence", .arg = "DURATION", .preset = "2m",
	  FS_OPTION_DURATION(SETTINGS, alerts.rules.silence, 0, 7 * FS_DAY),
	  .help = "Alert when an agent has missed three flushes, and this long on top; 0 for never" },
	{ .name = "alert-cool-down", .arg = "DURATION", .preset = "6h",
	  FS_OPTION_DURATION(SETTINGS, alerts.rules.cool_down, FS_MINUTE, 365 * FS_DAY),
	  .help = "How long after a spike alert or a stack warning the same one may follow" },
	{ .name = "skip-function", .arg = "GLOB", FS_OPTION_LIST(SETTINGS, skip.functions),
	  .help = "Never blame a crash on this function, such as your own die()" },
	{ .name = "skip-module", .arg = "GLOB", FS_OPTION_LIST(SETTINGS, skip.modules),
	  .help = "Never blame a crash on code in this file, such as 'liblog.so*'" },
	{ .name = "debuginfod", .arg = "URL", FS_OPTION_LIST(SETTINGS, symbols.debuginfods),
	  .check = fs_http_check_url, .help = "Ask this server for the symbols of stripped builds" },
	{ .name = "debuginfod-wait", .arg = "DURATION", .preset = "3s",
	  FS_OPTION_DURATION(SETTINGS, symbols.debuginfod_wait, 0, 20 * FS_SECOND),
	  .help = "How long a new build's crashes wait for them" },
	{ .name = "symbols-max-size", .arg = "SIZE", .preset = "8G",
	  FS_OPTION_SIZE(SETTINGS, symbols.size_max, FS_KIB, UINT64_C(1) << 40),
	  .help = "The largest file of symbols that is taken" },
	{ .name = "symbols-memory", .arg = "SIZE", .preset = "2G",
	  FS_OPTION_SIZE(SETTINGS, symbols.memory_max, 16 * FS_MIB, UINT64_C(1) << 40),
	  .help = "The memory that the process which reads one may use" },
	{ .name = "symbols-timeout", .arg = "DURATION", .preset = "10m",
	  FS_OPTION_DURATION(SETTINGS, symbols.timeout, FS_MILLISECOND, FS_DAY),
	  .help = "How long it may take" },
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

const struct fs_manual fs_aggregator_manual = {
	.program = FS_AGGREGATOR_NAME,
	.summary = "Merge a fleet's stacks and crashes, and alert",
	.usage = "[OPTION]...\n" FS_BACKUP_COMMAND
		 " DIRECTORY [--data-dir DIR | --config FILE]\n" FS_MIGRATE_COMMAND
		 " DIRECTORY --config FILE\n" FS_AUDIT_COMMAND " --config FILE",
	.description = "Merges the stacks and crashes that agents send, alerts on a new crash, and\n"
		       "answers the fleetstack command. The first start writes agent.token, reader.token\n"
		       "and operator.token into the data directory.\n\n" FS_BACKUP_COMMAND
		       " copies the data directory to a new DIRECTORY, also while an aggregator\n"
		       "runs. To restore it, give an aggregator a copy of that as its --data-dir.\n\n"
		       "With --postgres and --clickhouse, any number of aggregators work as one, and\n"
		       "the data directory holds only copies. " FS_AUDIT_COMMAND
		       " prints the audit log of them all.\n" FS_MIGRATE_COMMAND
		       " copies the DIRECTORY of a stopped aggregator into an empty cluster. If\n"
		       "it is cut short, run it again.",
	.notes = "A channel's URL or key may be given as @FILE, which keeps it secret. After it,\n"
		 "' service=GLOB[,GLOB]...' limits the channel to those services.\n\n"
		 "Without a --keep option or --store-max-size, every profile and crash is kept.",
	.examples = "--listen tls+tcp://0.0.0.0:7411 \\\n"
		    "    --webhook https://alerts.example.com/fleetstack \\\n"
		    "    --slack '@/etc/fleetstack/slack.url service=shop-*'",
	.tables = { { "Options", aggregator_options },
		    { "Cluster", fs_database_options },
		    { "Limits", fs_quota_options } },
	.section = 8,
};

struct fs_error *fs_aggregator_settings_load(struct fs_aggregator_settings *settings, struct fs_arena *arena,
					     int argc, char **argv)
{
	struct fs_options options = { .settings = settings, .arena = arena };
	fs_options_add(&options, aggregator_options);
	fs_options_add(&options, fs_database_options);
	fs_options_add(&options, fs_quota_options);
	FS_TRY(fs_options_parse(&options, argc, argv));
	if (settings->help || settings->version)
		return NULL;
	settings->prints_audit = options.words.count && fs_equal(options.words.items[0], FS_AUDIT_COMMAND);
	size_t words = settings->prints_audit;
	if (options.words.count && fs_equal(options.words.items[0], FS_BACKUP_COMMAND)) {
		settings->backup = options.words.items[1];
		words = 2;
		if (!settings->backup || !*settings->backup)
			return fs_error_remedy(
				fs_error_new(FS_USAGE, FS_BACKUP_COMMAND " needs a destination"),
				"name a new directory, which the backup becomes");
	}
	if (options.words.count && fs_equal(options.words.items[0], FS_MIGRATE_COMMAND)) {
		settings->migrate = options.words.items[1];
		words = 2;
		if (!settings->migrate || !*settings->migrate)
			return fs_error_remedy(
				fs_error_new(FS_USAGE, FS_MIGRATE_COMMAND " needs a source"),
				"name the data directory of the aggregator that the cluster replaces");
	}
	const char *extra = options.words.count > words ? options.words.items[words]
			    : options.after_dashes	? options.after_dashes[0]
							: NULL;
	if (extra)
		return fs_error_remedy(fs_error_new(FS_USAGE, "unexpected argument '%s'", extra),
				       "see --help");
	if (settings->config)
		FS_TRY(fs_config_load(&options, settings->config));
	if (settings->alerts.webhook_secret_file && !settings->alerts.webhooks.count)
		return fs_error_remedy(fs_error_new(FS_USAGE, "there is a webhook secret but no webhook"),
				       "add --webhook URL");
	FS_TRY(fs_retention_check(&settings->retention));
	settings->retention.keeps_throw_sites = settings->alerts.rules.new_exceptions;
	if (!settings->listen.count)
		FS_TRY(fs_strings_add(&settings->listen, arena, FS_DEFAULT_SERVER));
	for (size_t i = 0; i < settings->listen.count && !settings->allow_plain_tcp; i++)
		FS_TRY(fs_address_require_private(settings->listen.items[i]));
	FS_TRY(fs_certificate_settings_check(&settings->tls));
	FS_NEED(settings->data_dir = settings->data_dir ?: fs_default_state_dir(arena, "aggregator"));
	settings->store.data_dir = settings->data_dir;
	return fs_databases_check(settings);
}
