#include "agent/daemon.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "agent/filing/filer.h"
#include "agent/filing/reporting.h"
#include "agent/launch/command.h"
#include "agent/relay/link.h"
#include "common/base/file.h"
#include "common/base/health.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/monitor/monitor.h"
#include "common/supervisor/supervisor.h"

/* With the rest of the shutdown, this stays inside the five seconds that a caller is promised. */
#define FINAL_FLUSH_TIME (4500 * FS_MILLISECOND)

/* Of that, for filing the last crashes. Without a command no caller waits, and they get all that they need.
 */
#define FINAL_FILING_TIME (3500 * FS_MILLISECOND)
#define STALL_TIME (30 * FS_SECOND)

enum {
	FINAL_FLUSH_ATTEMPTS = 2,
	DRAIN_ATTEMPTS = 5
};

struct agent {
	const struct fs_agent_settings *settings;
	struct fs_agent_settings *reloaded; /* owned; NULL until the first reload */
	int argc;
	char **argv;
	int lock, signals;
	struct fs_command command;
	struct fs_supervisor supervisor; /* silent beside a command, which speaks for itself */
	struct fs_uplink *uplink;
	struct fs_watch *watch;	    /* NULL only beside a command, which runs on without it */
	struct fs_link *link;	    /* NULL without --allow-inspect */
	struct fs_monitor *monitor; /* NULL without --metrics-listen */
	bool done;
	int status;
};

static struct fs_error *claim_state_dir(const char *path, int *ret_fd)
{
	struct fs_error *error = fs_dir_claim(path, ret_fd);
	if (error)
		return fs_error_remedy(error,
				       error->code == FS_UNAVAILABLE
					       ? "give each agent its own --state-dir"
					       : "give --state-dir a directory that this user can write to");
	struct stat status;
	if (geteuid() == 0 && fstat(*ret_fd, &status) == 0 && (status.st_mode & S_IWOTH))
		fs_log(FS_LOG_WARNING, "state_exposed",
		       "any user can remove or replace what waits in %s; fix: chmod 700 it", path);
	return NULL;
}

/* Before any thread starts, so that all inherit the mask. */
static struct fs_error *catch_signals(struct agent *agent)
{
	static const int own[] = { SIGTERM, SIGINT, SIGHUP, SIGCHLD };
	static const int passed_on[] = { SIGQUIT, SIGUSR1, SIGUSR2,   SIGWINCH, SIGALRM, SIGABRT,
					 SIGPWR,  SIGURG,  SIGVTALRM, SIGPROF,	SIGIO };
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < FS_COUNT(own); i++)
		sigaddset(&set, own[i]);
	for (size_t i = 0; agent->command.pid && i < FS_COUNT(passed_on); i++)
		sigaddset(&set, passed_on[i]);
	for (int number = SIGRTMIN; agent->command.pid && number <= SIGRTMAX; number++)
		sigaddset(&set, number);
	signal(SIGCHLD, SIG_DFL); /* ignored, it would cost us the command's status */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGTTOU, SIG_IGN);
	sigprocmask(SIG_BLOCK, &set, NULL);
	agent->signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
	return agent->signals < 0 ? fs_error_os(errno, "create a signalfd") : NULL;
}

static struct fs_error *configure_link(struct agent *agent, const struct fs_agent_settings *settings)
{
	struct fs_link_settings link = {
		.server = settings->uplink.server,
		.token_file = settings->uplink.token_file,
		.tls = &settings->uplink.tls,
		.state_dir = settings->uplink.state_dir,
		.host = fs_uplink_host(agent->uplink),
		.instance = fs_uplink_instance(agent->uplink),
		.debug_dirs = &settings->watch.debug_dirs,
		.redactions = &settings->redactions,
		/* Who inspects what is logged even where routine events are not. */
		.log_level = settings->watch.filing->quiet ? FS_LOG_WARNING : FS_LOG_INFO,
	};
	return fs_link_configure(&agent->link, settings->uplink.allow_inspect ? &link : NULL);
}

/* A port that is taken costs no crash: the agent goes on, and the scraper that misses it tells. */
static void serve_metrics(struct agent *agent, const struct fs_agent_settings *settings)
{
	fs_monitor_close(agent->monitor);
	struct fs_monitor_settings monitor = { .address = settings->metrics_listen,
					       .directory = settings->uplink.state_dir };
	fs_log_failure(FS_LOG_ERROR, "monitoring_failed", fs_monitor_open(&monitor, &agent->monitor));
}

static struct fs_error *start_watching(struct agent *agent)
{
	const struct fs_agent_settings *settings = agent->settings;
	FS_TRY(claim_state_dir(settings->uplink.state_dir, &agent->lock));
	FS_TRY(fs_uplink_open(&settings->uplink, &agent->uplink));
	FS_TRY(fs_watch_open(&settings->watch, agent->uplink, &agent->watch));
	if (agent->command.pid)
		FS_TRY(fs_watch_add_child(agent->watch, agent->command.pid));
	for (size_t i = 0; i < settings->pids.count; i++)
		FS_TRY(fs_watch_add(agent->watch, (pid_t)strtol(settings->pids.items[i], NULL, 10)));
	FS_TRY(configure_link(agent, settings));
	serve_metrics(agent, settings);
	fs_log(FS_LOG_INFO, "started", "version " FS_VERSION ", sending to %s", settings->uplink.server);
	return NULL;
}

static void free_settings(struct fs_agent_settings *settings)
{
	if (settings)
		fs_agent_settings_fini(settings);
	free(settings);
}

static struct fs_error *apply_settings(struct agent *agent, struct fs_agent_settings *fresh)
{
	FS_NEED(fresh);
	FS_TRY(fs_agent_settings_load(fresh, agent->argc, agent->argv));
	if (!fs_equal(fresh->uplink.state_dir, agent->settings->uplink.state_dir))
		return fs_error_new(FS_USAGE, "state-dir changes only with a restart");
	FS_TRY(fs_uplink_configure(agent->uplink, &fresh->uplink));
	struct fs_error *error = fs_watch_replace(&agent->watch, &fresh->watch);
	if (error)
		fs_log_failure(FS_LOG_ERROR, "reload_failed",
			       fs_uplink_configure(agent->uplink, &agent->settings->uplink));
	return error;
}

static void reload(struct agent *agent)
{
	struct fs_agent_settings *fresh = calloc(1, sizeof *fresh);
	struct fs_error *error = apply_settings(agent, fresh);
	if (error) {
		fs_log_failure(FS_LOG_ERROR, "reload_failed", fs_error_wrap(error, "the old settings stay"));
		free_settings(fresh);
		return;
	}
	if (!agent->monitor || !fs_equal(fresh->metrics_listen ?: "", agent->settings->metrics_listen))
		serve_metrics(agent, fresh);
	free_settings(agent->reloaded);
	agent->settings = agent->reloaded = fresh;
	fs_log_failure(FS_LOG_ERROR, "relay_failed", configure_link(agent, fresh));
	fs_log(FS_LOG_INFO, "reloaded", "sending to %s", fresh->uplink.server);
}

static void reload_under_supervisor(struct agent *agent)
{
	fs_supervisor_reloading(&agent->supervisor);
	reload(agent);
	fs_supervisor_ready(&agent->supervisor);
}

/* Beside a command, a failure to watch is logged and the command runs on. */
static struct fs_error *tolerate(const struct agent *agent, struct fs_error *error)
{
	if (!error || !agent->settings->command)
		return error;
	fs_log_failure(FS_LOG_ERROR, "not_watching",
		       fs_error_wrap(error, "%s runs unwatched", agent->settings->command[0]));
	return NULL;
}

static void on_signal(struct agent *agent, const struct signalfd_siginfo *info)
{
	int number = (int)info->ssi_signo;
	if (number == SIGCHLD)
		agent->done |= fs_command_reap(&agent->command, &agent->status);
	else if (agent->settings->command)
		fs_command_forward(&agent->command, number, (pid_t)info->ssi_pid);
	else if (number == SIGHUP)
		reload_under_supervisor(agent);
	else
		agent->done = true;
}

static bool is_stuck(void *agent)
{
	return fs_uplink_is_stuck(((struct agent *)agent)->uplink);
}

static void run_loop(struct agent *agent)
{
	fs_supervisor_ready(&agent->supervisor);
	agent->done = fs_command_reap(&agent->command, &agent->status);
	while (!agent->done) {
		fs_health_beat("main loop", STALL_TIME);
		if (agent->monitor && !is_stuck(agent))
			fs_health_beat("sender", STALL_TIME);
		int64_t deadline = agent->watch ? fs_watch_turn(agent->watch) : FS_NEVER;
		if (!agent->settings->command && fs_watch_is_over(agent->watch)) {
			fs_link_await_ends(agent->link);
			break;
		}
		fs_link_turn(agent->link, fs_watch_list, agent->watch);
		fs_command_check_group(&agent->command);
		int64_t feeding = fs_supervisor_turn(&agent->supervisor, is_stuck, agent);
		deadline = FS_MIN(deadline, feeding);
		struct pollfd waits[] = { { .fd = agent->signals, .events = POLLIN },
					  { .fd = agent->watch ? fs_watch_fd(agent->watch) : -1,
					    .events = POLLIN },
					  { .fd = fs_link_fd(agent->link), .events = POLLIN } };
		poll(waits, FS_COUNT(waits), fs_poll_timeout(deadline));
		for (struct signalfd_siginfo info;
		     waits[0].revents && read(agent->signals, &info, sizeof info) > 0;)
			on_signal(agent, &info);
	}
	fs_supervisor_stopping(&agent->supervisor);
}

struct fs_error *fs_agent_run(const struct fs_agent_settings *settings, int argc, char **argv,
			      int *ret_status)
{
	struct agent agent = { .settings = settings, .argc = argc, .argv = argv, .lock = -1, .signals = -1 };
	if (settings->command)
		FS_TRY(fs_command_fork(&agent.command, settings->command));
	else
		agent.supervisor = fs_supervisor_find();
	fs_raise_file_limit();
	/* Each further arena would keep the pages of its own thread's busiest moment. */
	mallopt(M_ARENA_MAX, 1);
	struct fs_error *error = catch_signals(&agent) ?: tolerate(&agent, start_watching(&agent));
	fs_command_release(&agent.command);
	if (!error)
		run_loop(&agent);

	int64_t end = fs_clock_boot();
	fs_monitor_close(agent.monitor);
	fs_command_fini(&agent.command);
	fs_link_close(agent.link); /* while the tracer still serves its inspectors */
	fs_watch_close(agent.watch, end + (settings->command ? FINAL_FILING_TIME : FS_FILING_TIME_MAX));
	int64_t deadline = (settings->command ? end : fs_clock_boot()) + FINAL_FLUSH_TIME;
	if (agent.uplink && !error)
		fs_log_failure(FS_LOG_WARNING, "left_on_spool",
			       fs_uplink_flush(agent.uplink, FINAL_FLUSH_ATTEMPTS, deadline));
	fs_uplink_close(agent.uplink);
	fs_cleanup_fd(&agent.signals);
	fs_cleanup_fd(&agent.lock);
	free_settings(agent.reloaded);
	*ret_status = agent.status;
	return error;
}

struct fs_error *fs_agent_drain(const struct fs_agent_settings *settings)
{
	FS_AUTO(fd) int lock = -1;
	FS_AUTO(uplink) struct fs_uplink *uplink = NULL;
	signal(SIGPIPE, SIG_IGN);
	if (access(settings->uplink.state_dir, F_OK) < 0 && errno == ENOENT) {
		fs_log(FS_LOG_WARNING, "nothing_to_drain", "%s does not exist; fix: check --state-dir",
		       settings->uplink.state_dir);
		return NULL;
	}
	FS_TRY(claim_state_dir(settings->uplink.state_dir, &lock));
	FS_TRY(fs_uplink_open(&settings->uplink, &uplink));
	fs_reporting_drain(settings->uplink.state_dir, uplink);
	return fs_uplink_flush(uplink, DRAIN_ATTEMPTS, FS_NEVER);
}
