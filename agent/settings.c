#include "agent/settings.h"

#include "agent/core/command.h"
#include "agent/filing/filer.h"
#include "common/base/config.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/monitor/monitor.h"
#include "proto/message.h"
#include "proto/rpc/address.h"
#include "proto/rpc/servers.h"

#define SETTINGS struct fs_agent_settings

#define CPU_PERCENT_MAX 10000
/* Of a core, for each 19 Hz: who asks for a higher rate accepts its cost. */
#define DEFAULT_CPU_SHARE 0.1
#define DEFAULT_HZ 19

static struct fs_error *check_pid(const char *text)
{
	uint64_t pid = 0;
	if (fs_parse_uint(text, &pid) && pid > 0 && pid <= INT32_MAX)
		return NULL;
	return fs_error_remedy(fs_error_new(FS_USAGE, "'%s' is not a process ID", text),
			       "give one number for each --pid, or select by name with --match");
}

/* Negative unless it is a percentage. */
static double parse_share(const char *text)
{
	char *end = NULL;
	double percent = strtod(text, &end);
	bool is_plain = end > text && (size_t)(end - text) == strspn(text, "0123456789.");
	return is_plain && (fs_equal(end, "%") || !*end) && percent <= CPU_PERCENT_MAX ? percent / 100 : -1;
}

static struct fs_error *check_share(const char *text)
{
	if (parse_share(text) >= 0)
		return NULL;
	return fs_error_remedy(fs_error_new(FS_USAGE, "'%s' is not a percentage of one core", text),
			       "write it as 5% or 0.5%, or 0 for no bound");
}

// clang-format off
static const struct fs_option agent_options[] = {
	{ .name = "pid", .arg = "PID", FS_OPTION_LIST(SETTINGS, pids), .check = check_pid,
	  .command_line_only = true,
	  .help = "Watch this process and its descendants, and exit when all have ended" },
	{ .name = "match", .arg = "PATTERN", FS_OPTION_LIST(SETTINGS, watch.matches),
	  .help = "Watch every process whose name fits this glob, and its descendants. With a slash it is "
		  "for the executable's path, and with a space for the command line" },
	{ .name = "cgroup", .arg = "PATH", FS_OPTION_LIST(SETTINGS, watch.cgroups),
	  .help = "Watch every process in this cgroup, such as system.slice/nginx.service" },
	{ .name = "all", FS_OPTION_FLAG(SETTINGS, watch.all),
	  .help = "Watch every process on the host. Crashes come from the core handler; only what another "
		  "selector names is traced" },
	{ .name = "drain", FS_OPTION_FLAG(SETTINGS, drain), .command_line_only = true,
	  .help = "Watch nothing: send what is on the spool, and exit with 0 if it is then empty" },

	{ .name = "server", .arg = "URL", FS_OPTION_LIST(SETTINGS, servers), .check = fs_servers_check,
	  .help = "The aggregator: tls+tcp://HOST:PORT, tcp://HOST:PORT or ipc://PATH (default " FS_DEFAULT_SERVER
		  "). Of a cluster give several, also with commas" },
	{ .name = "token-file", .arg = "FILE", FS_OPTION_TEXT(SETTINGS, uplink.token_file),
	  .help = "A copy of agent.token from the aggregator's data directory" },
	FS_TLS_OPTIONS(SETTINGS, uplink.tls),
	{ .name = "allow-plain-tcp", FS_OPTION_FLAG(SETTINGS, allow_plain_tcp),
	  .help = "Allow a tcp:// server beyond loopback, which is not encrypted" },
	{ .name = "state-dir", .arg = "DIR", FS_OPTION_TEXT(SETTINGS, uplink.state_dir),
	  .help = "Where unsent reports wait (default /var/lib/fleetstack/agent for root, else "
		  "~/.local/state/fleetstack/agent)" },
	{ .name = "spool-limit", .arg = "SIZE", .preset = FS_SPELL(FS_DEFAULT_SPOOL_MIB) "M",
	  FS_OPTION_SIZE(SETTINGS, uplink.spool_limit, 16 * FS_KIB, FS_MIB * FS_MIB),
	  .help = "Past this the oldest profiles are dropped, and crashes last" },

	{ .name = "host-name", .arg = "NAME", FS_OPTION_TEXT(SETTINGS, uplink.host_name),
	  .check = fs_name_check, .help = "This host's name in the fleet (default the system's)" },
	{ .name = "service", .arg = "NAME", FS_OPTION_TEXT(SETTINGS, watch.naming.service),
	  .check = fs_name_check,
	  .help = "The service's name (default the process's FLEETSTACK_SERVICE, else its systemd "
		  "unit's, its container's or its program's)" },
	{ .name = "release", .arg = "VERSION", FS_OPTION_TEXT(SETTINGS, watch.naming.release),
	  .check = fs_name_check,
	  .help = "The service's release (default the process's FLEETSTACK_RELEASE, else its image's tag "
		  "or its program's build ID)" },
	{ .name = "label", .arg = "KEY=VALUE", FS_OPTION_LIST(SETTINGS, watch.naming.labels),
	  .check = fs_label_check, .help = "A label to filter by" },

	{ .name = "hz", .arg = "N", FS_OPTION_UINT(SETTINGS, watch.hz, 1, 20000), .preset = FS_SPELL(DEFAULT_HZ),
	  .help = "Samples for each second of CPU time" },
	{ .name = "cpu-budget", .arg = "PERCENT", FS_OPTION_TEXT(SETTINGS, cpu_budget), .check = check_share,
	  .help = "Lower the rate to use no more of one core; 0 for no bound (default 10%, and above 19 Hz more "
		  "in proportion, up to 100%)" },
	{ .name = "memory-budget", .arg = "SIZE", .preset = "256M",
	  FS_OPTION_SIZE(SETTINGS, watch.memory_budget, 0, FS_MIB * FS_MIB),
	  .help = "Past this much memory, empty the caches and then lower the rate; 0 for no bound" },
	{ .name = "flush", .arg = "DURATION", .preset = "10s",
	  FS_OPTION_DURATION(SETTINGS, watch.flush, 10 * FS_MILLISECOND, FS_HOUR),
	  .help = "How often profiles are sent. Crashes go at once" },
	{ .name = "stack-size", .arg = "SIZE",
	  FS_OPTION_SIZE(SETTINGS, watch.stack_size, FS_KIB, FS_MIB),
	  .help = "The most of its stack that a sample holds. A deeper stack is cut, and counted (default 120K; "
		  "without BPF 32K, and at most 63K)" },
	{ .name = "sampler", .arg = "auto|perf|ptrace", FS_OPTION_CHOICE(SETTINGS, watch.sampler), .preset = "auto",
	  .help = "ptrace stops each running thread briefly. auto uses it where perf events are denied" },
	{ .name = "no-kernel-frames", FS_OPTION_FLAG(SETTINGS, watch.no_kernel_frames),
	  .help = "End the stack of a sample where it enters the kernel" },
	{ .name = "inlining-limit", .arg = "SIZE", .preset = "64M",
	  FS_OPTION_SIZE(SETTINGS, watch.inlining_limit, 0, 16 * FS_KIB * FS_MIB),
	  .help = "Profiles show the inlined functions and lines of a file whose DWARF is no larger than this; 0 for none" },
	{ .name = "no-bpf", FS_OPTION_FLAG(SETTINGS, watch.no_bpf),
	  .help = "Load no BPF program. perf's samples then lack the frames of Python and PHP, and some of Go's, "
"and hold less of a deep stack" },
	{ .name = "crashes", .arg = "auto|core|trace|off", FS_OPTION_CHOICE(SETTINGS, watch.crashes),
	  .preset = "auto",
	  .help = "How crashes are captured. auto traces what the core handler does not cover. Tracing "
		  "keeps debuggers and leak sanitizers out; see docs/limits.md" },
	{ .name = "stderr-lines", .arg = "N", FS_OPTION_UINT(SETTINGS, stderr_lines, 0, 100),
	  .preset = FS_SPELL(FS_DEFAULT_STDERR_LINES),
	  .help = "How many of the last lines of its standard error go with a crash" },
	{ .name = "redact", .arg = "REGEX", FS_OPTION_LIST(SETTINGS, redactions), .check = fs_redaction_check,
	  .help = "Take what this matches out of exception messages, last words and standard error. "
		  "Passwords in URLs and bearer tokens go without it" },
	{ .name = "exceptions", FS_OPTION_FLAG(SETTINGS, watch.exceptions),
	  .help = "Count C++ exceptions, caught or not, by type and throw site. Those of .NET are counted without it" },
	{ .name = "no-exceptions", FS_OPTION_FLAG(SETTINGS, no_exceptions),
	  .help = "Count no exceptions, whatever else is set" },
	{ .name = "debug-dir", .arg = "DIR", FS_OPTION_LIST(SETTINGS, watch.debug_dirs),
	  .help = "Where to look for debug files after /usr/lib/debug" },
	{ .name = "allow-inspect", FS_OPTION_FLAG(SETTINGS, uplink.allow_inspect),
	  .help = "Let an operator run sample, threads and catch on the watched processes, through the "
		  "aggregator. That shows their memory" },
	{ .name = "metrics-listen", .arg = "ADDRESS:PORT", FS_OPTION_TEXT(SETTINGS, metrics_listen),
	  .check = fs_http_server_check, .help = FS_MONITOR_HELP },

	{ .name = "config", .arg = "FILE", FS_OPTION_TEXT(SETTINGS, config), .command_line_only = true,
	  .help = "Read these options as 'key = value' lines. SIGHUP reads the file again" },
	{ .name = "check-config", FS_OPTION_FLAG(SETTINGS, check_config), .command_line_only = true,
	  .help = "Check the settings and exit. They may lack a token and something to watch" },
	{ .name = "check-start", FS_OPTION_FLAG(SETTINGS, check_start), .command_line_only = true,
	  .help = "Likewise, but require all that a start does" },
	{ .name = "verbose", .letter = 'v', FS_OPTION_FLAG(SETTINGS, verbose),
	  .help = "Log routine events beside a COMMAND too" },
	{ .name = "version", FS_OPTION_FLAG(SETTINGS, version), .command_line_only = true,
	  .help = "Print the version and exit" },
	{ .name = "help", .letter = 'h', FS_OPTION_FLAG(SETTINGS, help), .command_line_only = true,
	  .help = "Print this text and exit" },
	{ 0 },
};
// clang-format on

const struct fs_manual fs_agent_manual = {
	.program = FS_AGENT_NAME,
	.summary = "Sample the stacks and capture the crashes of a host's processes",
	.usage = "[OPTION]... --pid PID | --match PATTERN | --cgroup PATH\n"
		 "[OPTION]... --all\n"
		 "[OPTION]... -- COMMAND [ARGUMENT]...\n"
		 "[OPTION]... --drain\n"
		 "enrol --server URL --token-file FILE\n" FS_CORE_COMMAND " install|remove|status",
	.description = "Samples the stacks and captures the crashes of unmodified processes, and sends\n"
		       "them to fleetstack-aggregator. With a COMMAND, it exits with that one's status.",
	.notes = "SIGTERM flushes, detaches and exits. SIGHUP reads the config file again.",
	.examples = "--server tls+tcp://ops.example.com:7411 \\\n"
		    "    --token-file agent.token --match nginx\n"
		    "--token-file agent.token --service shop -- ./shop --port 8080",
	.tables = { { "Options", agent_options } },
	.section = 8,
};

static struct fs_error *usage(const char *message, const char *remedy)
{
	return fs_error_remedy(fs_error_new(FS_USAGE, "%s", message), remedy);
}

static struct fs_error *check_selection(const struct fs_agent_settings *settings)
{
	bool selects = settings->pids.count || settings->watch.matches.count ||
		       settings->watch.cgroups.count || settings->command;
	if (settings->command && !settings->command[0])
		return usage("nothing follows --", "name the command to run");
	if (settings->drain && (settings->command || settings->pids.count))
		return usage("--drain watches nothing", "leave out --pid and the command");
	if (!selects && settings->watch.all && settings->watch.crashes == FS_CRASHES_TRACE)
		return usage("--all alone traces nothing",
			     "name what to trace with --match or --cgroup, or leave out --crashes trace");
	if (!selects && !settings->watch.all && !settings->drain && !settings->check_config)
		return usage("nothing to watch",
			     "give --pid, --match, --cgroup, --all or -- COMMAND; see --help");
	/* One more is the container's. */
	if (settings->watch.naming.labels.count >= FS_LABELS_MAX)
		return fs_error_new(FS_USAGE, "there are more than %d labels", FS_LABELS_MAX - 1);
	return NULL;
}

static struct fs_error *check_uplink(struct fs_agent_settings *settings)
{
	struct fs_uplink_settings *uplink = &settings->uplink;
	FS_NEED(uplink->state_dir = uplink->state_dir ?: fs_default_state_dir(&settings->arena, "agent"));
	FS_TRY(fs_servers_join(&settings->arena, &settings->servers, &uplink->server));
	if (!settings->allow_plain_tcp)
		FS_TRY(fs_servers_require_private(uplink->server));
	if (!uplink->token_file)
		return settings->check_config ? NULL
					      : usage("no token", "give --token-file a copy of agent.token "
								  "from the aggregator's data directory");
	struct fs_credentials credentials;
	return fs_credentials_gather(&settings->arena, uplink->token_file, &uplink->tls, uplink->server,
				     &credentials);
}

/* The core handler has another working directory. */
static struct fs_error *make_absolute(struct fs_arena *arena, struct fs_strings *paths)
{
	FS_AUTO(free) char *here = getcwd(NULL, 0);
	for (size_t i = 0; here && i < paths->count; i++)
		FS_NEED(*paths->items[i] == '/' ||
			(paths->items[i] = fs_arena_printf(arena, "%s/%s", here, paths->items[i])));
	return NULL;
}

static struct fs_error *describe_filing(struct fs_agent_settings *settings)
{
	struct fs_watch_settings *watch = &settings->watch;
	Fs__FilingSettings *filing;
	FS_NEED(FS_MESSAGE_NEW(&settings->arena, filing, filing_settings));
	FS_TRY(make_absolute(&settings->arena, &watch->debug_dirs));
	filing->state_dir = settings->uplink.state_dir;
	filing->host_name = settings->uplink.host_name ?: "";
	filing->spool_limit = settings->uplink.spool_limit;
	filing->service = watch->naming.service ?: "";
	filing->release = watch->naming.release ?: "";
	filing->labels = watch->naming.labels.items;
	filing->n_labels = watch->naming.labels.count;
	filing->debug_dirs = watch->debug_dirs.items;
	filing->n_debug_dirs = watch->debug_dirs.count;
	filing->stderr_lines = (uint32_t)settings->stderr_lines;
	filing->redactions = settings->redactions.items;
	filing->n_redactions = settings->redactions.count;
	filing->all = watch->all;
	filing->matches = watch->matches.items;
	filing->n_matches = watch->matches.count;
	filing->cgroups = watch->cgroups.items;
	filing->n_cgroups = watch->cgroups.count;
	filing->crashes_off = watch->crashes == FS_CRASHES_OFF;
	filing->quiet = settings->command && !settings->verbose;
	watch->filing = filing;
	return NULL;
}

struct fs_error *fs_agent_settings_load(struct fs_agent_settings *settings, int argc, char **argv)
{
	struct fs_options options = { .settings = settings, .arena = &settings->arena };
	fs_options_add(&options, agent_options);
	FS_TRY(fs_options_parse(&options, argc, argv));
	if (settings->help || settings->version)
		return NULL;
	if (options.words.count)
		return fs_error_remedy(
			fs_error_new(FS_USAGE, "unexpected argument '%s'", options.words.items[0]),
			"put -- before a command to run");
	settings->command = options.after_dashes;
	if (settings->config)
		FS_TRY(fs_config_load(&options, settings->config));
	FS_TRY(check_selection(settings));
	/* 'exceptions = false' says more than no key does. */
	bool is_stated = options.in_config >> fs_options_find(&options, "exceptions") & 1;
	settings->watch.listens = !settings->no_exceptions && (settings->watch.exceptions || !is_stated);
	settings->watch.exceptions &= !settings->no_exceptions;
	FS_TRY(fs_redactor_new(&settings->arena, &settings->redactions, &settings->watch.redactor));
	double usual = DEFAULT_CPU_SHARE * FS_MAX((double)settings->watch.hz / DEFAULT_HZ, 1);
	settings->watch.cpu_budget =
		settings->cpu_budget ? parse_share(settings->cpu_budget) : FS_MIN(usual, 1);
	FS_TRY(check_uplink(settings));
	return describe_filing(settings);
}

void fs_agent_settings_fini(struct fs_agent_settings *settings)
{
	fs_arena_fini(&settings->arena);
}
