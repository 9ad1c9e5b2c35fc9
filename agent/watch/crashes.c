#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "agent/trace/client.h"
#include "agent/watch/internal.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/packet.h"

#define RESTART_INTERVAL (250 * FS_MILLISECOND)
/* A debugger, or an agent on its way out, lets go in the end. And the core handler may come or go. */
#define RETRY_INTERVAL FS_SECOND

static void on_answer(struct fs_watch *watch, const struct fs_tracer_message *answer)
{
	struct process *process = fs_process_get(watch, answer->pid);
	if (!process || answer->error == ESRCH || process->refused == (answer->error != 0))
		return;
	process->refused = answer->error;
	if (process->refused)
		fs_status_note(watch->tracing_problem, "tracing_failed",
			       fs_error_wrap(fs_tracer_explain(answer), "crashes will be missed"));
}

static enum fs_arrival receive_one(struct fs_watch *watch, struct fs_tracer_message *message)
{
	enum fs_arrival arrival = fs_packet_receive(watch->tracer.socket, message, sizeof *message, NULL, 0);
	if (arrival == FS_ARRIVED && message->news == FS_TRACER_MISSED) {
		fs_log(FS_LOG_ERROR, "crash_lost", "the tracer could not pass on %" PRIu64 " crashes",
		       message->count);
		fs_uplink_count_dropped(watch->uplink, &(struct fs_tally){ .crashes = message->count });
	} else if (arrival == FS_ARRIVED) {
		on_answer(watch, message);
	}
	return arrival;
}

/* Handles messages until the answer about `pid` comes, the tracer ends, or it is silent for too long. */
static void await_answer(struct fs_watch *watch, pid_t pid)
{
	struct fs_tracer_message message = { 0 };
	while (fs_packet_await(watch->tracer.socket, fs_clock_boot() + FS_TRACER_TIMEOUT) &&
	       receive_one(watch, &message) == FS_ARRIVED)
		if (message.news == FS_TRACER_ANSWER && message.pid == pid)
			return;
}

void fs_crashes_receive(struct fs_watch *watch)
{
	struct fs_tracer_message message;
	enum fs_arrival arrival = watch->tracer.pid ? FS_ARRIVED : FS_NOTHING_YET;
	while (arrival == FS_ARRIVED)
		arrival = receive_one(watch, &message);
	if (arrival == FS_PEER_GONE) {
		fs_log(FS_LOG_WARNING, "tracer_ended",
		       "the tracer died or stalled; its tracees run on, and another starts");
		fs_helper_stop(&watch->tracer);
	}
}

/* A request that fails needs no report: the tracer has ended, and its successor is asked anew. */
static bool ask(const struct fs_watch *watch, enum fs_tracer_verb verb, const struct process *process,
		bool confirm)
{
	struct fs_tracer_request request = { verb, process->pid, process->started, confirm };
	return watch->tracer.pid && !process->ended && !fs_failed(fs_tracer_ask(&watch->tracer, &request));
}

/* For a protected process: then only its own request can have made it so. */
static bool keeps_its_credentials(int proc)
{
	FS_AUTO(buffer) struct fs_buffer auxv = { 0 };
	struct stat owner;
	return fstat(proc, &owner) == 0 && !fs_failed(fs_file_read(proc, "auxv", FS_MIB, &auxv)) &&
	       auxv.size && !fs_proc_auxv_entry(&auxv, AT_SECURE) &&
	       fs_proc_auxv_entry(&auxv, AT_EUID) == owner.st_uid &&
	       fs_proc_auxv_entry(&auxv, AT_EGID) == owner.st_gid;
}

/* A process's dump mode is settled when it changes its credentials. A core limit of 1 is the kernel's own
 * "no". */
static bool escapes_core_handler(const struct fs_watch *watch, const struct process *process)
{
	char path[FS_PROC_PATH_MAX];
	struct rlimit limit;
	if (!watch->core.reports_here)
		return false;
	FS_AUTO(fd) int proc = open(fs_proc_path(path, process->pid, ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
	return (fs_proc_is_protected(proc) &&
		(process->started < watch->core.covers_protected_since || keeps_its_credentials(proc))) ||
	       (prlimit(process->pid, RLIMIT_CORE, NULL, &limit) == 0 && limit.rlim_cur == 1);
}

static bool may_trace(const struct fs_watch *watch)
{
	return watch->settings->crashes == FS_CRASHES_AUTO || watch->settings->crashes == FS_CRASHES_TRACE;
}

static bool needs_tracing(const struct fs_watch *watch, const struct process *process)
{
	if (!may_trace(watch) || !(process->reasons & ~BY_ALL))
		return false;
	return watch->settings->crashes == FS_CRASHES_TRACE || !watch->core.reports_here ||
	       process->undumpable || process->dies_by_exit;
}

static void start_tracer(struct fs_watch *watch)
{
	watch->needs_tracer = true;
	struct fs_error *error =
		watch->tracer.pid ? NULL
				  : fs_tracer_start(fs_reporting_queue(watch->reporting), &watch->tracer);
	error = error ?: fs_watch_wake_on(watch, watch->tracer.socket, WAKE_TRACER);
	if (error) {
		fs_helper_stop(&watch->tracer);
		fs_status_note(watch->tracing_problem, "tracing_failed", error);
	}
}

void fs_crashes_need_tracer(struct fs_watch *watch)
{
	if (!watch->needs_tracer)
		start_tracer(watch);
}

void fs_crashes_follow(struct fs_watch *watch, struct process *process, bool wait)
{
	process->undumpable = escapes_core_handler(watch, process);
	if (!needs_tracing(watch, process)) {
		fs_crashes_release(watch, process);
		return;
	}
	fs_crashes_need_tracer(watch);
	process->followed = true;
	process->traced_by = wait ? 0 : fs_clock_boot() + FS_TRACER_TIMEOUT;
	if (ask(watch, FS_TRACER_FOLLOW, process, wait) && wait)
		await_answer(watch, process->pid);
}

void fs_crashes_release(const struct fs_watch *watch, struct process *process)
{
	if (process->followed && !process->refused)
		ask(watch, FS_TRACER_RELEASE, process, false);
	process->followed = process->refused = false;
}

bool fs_crashes_is_traced(const struct fs_watch *watch, const struct process *process)
{
	return process->followed && !process->refused && watch->tracer.pid;
}

static void follow_all(struct fs_watch *watch)
{
	FS_MAP_EACH(struct process, process, &watch->processes) {
		process->refused = false;
		fs_crashes_follow(watch, process, false);
	}
}

/* A process may forbid dumps at any time. */
static void follow_escapees(struct fs_watch *watch)
{
	FS_MAP_EACH(struct process, process, &watch->processes)
		if (watch->core.reports_here && !process->followed && process->reasons != BY_ALL &&
		    !process->ended)
			fs_crashes_follow(watch, process, false);
}

/* An exit dumps no core. Only its mappings tell that a process has a runtime which dies in that way. */
static void follow_runtimes(struct fs_watch *watch)
{
	FS_MAP_EACH(struct process, process, &watch->processes) {
		if (process->dies_by_exit || process->reasons == BY_ALL || process->ended ||
		    !process->target.executable || fs_failed(fs_process_refresh(watch, process)))
			continue;
		process->dies_by_exit = fs_runtimes_die_by_exit(&process->runtimes);
		if (process->dies_by_exit && !process->followed)
			fs_crashes_follow(watch, process, false);
	}
}

/* True if that has changed. */
static bool look_at_core_handler(struct fs_watch *watch)
{
	struct fs_core_coverage before = watch->core;
	watch->core = fs_core_coverage(watch->settings->filing->state_dir);
	watch->core_checked = fs_clock_boot();
	fs_reporting_expect_handlers(watch->reporting, watch->core.reports_here);
	if (watch->core.reports_here != before.reports_here)
		fs_log(FS_LOG_INFO, "core_handler",
		       watch->core.reports_here ? "it reports to this agent"
						: "it no longer reports to this agent");
	return watch->core.reports_here != before.reports_here ||
	       watch->core.covers_protected_since != before.covers_protected_since;
}

const char *fs_crashes_missing_handler(const struct fs_watch *watch)
{
	unsigned crashes = watch->settings->crashes;
	if (watch->core.reports_here || crashes == FS_CRASHES_OFF ||
	    (crashes != FS_CRASHES_CORE && !watch->settings->all))
		return NULL;
	return "no core handler reports to this agent, so crashes are missed; fix: run 'fleetstack-agent "
	       "core-handler install' with the agent's --state-dir";
}

void fs_crashes_start(struct fs_watch *watch)
{
	look_at_core_handler(watch);
	if (fs_crashes_missing_handler(watch))
		fs_log(FS_LOG_WARNING, "no_core_handler", "%s", fs_crashes_missing_handler(watch));
	if (!may_trace(watch)) {
		fs_crashes_stop(watch);
		return;
	}
	if (watch->tracer.pid || (!watch->settings->all && !watch->core.reports_here))
		start_tracer(watch);
	if (geteuid() != 0)
		fs_log(FS_LOG_WARNING, "not_root",
		       "a set-uid program, such as sudo, gains no privileges under this agent's tracer; "
		       "fix: run the agent as root, or pass --crashes off");
}

void fs_crashes_keep_tracing(struct fs_watch *watch)
{
	bool is_due = watch->drained - watch->core_checked >= RETRY_INTERVAL;
	bool has_changed = is_due && look_at_core_handler(watch);
	if (watch->core.reports_here && watch->settings->crashes == FS_CRASHES_AUTO)
		follow_runtimes(watch);
	if (is_due)
		(has_changed ? follow_all : follow_escapees)(watch);
	int64_t since_last = watch->drained - watch->last_tracing_attempt;
	if (!watch->needs_tracer || since_last < (watch->tracer.pid ? RETRY_INTERVAL : RESTART_INTERVAL))
		return;
	watch->last_tracing_attempt = watch->drained;
	if (!watch->tracer.pid) {
		start_tracer(watch);
		follow_all(watch);
	}
	FS_MAP_EACH(const struct process, process, &watch->processes)
		if (process->refused)
			ask(watch, FS_TRACER_FOLLOW, process, true);
}

void fs_crashes_stop(struct fs_watch *watch)
{
	if (!watch->tracer.pid)
		return;
	shutdown(watch->tracer.socket, SHUT_WR);
	await_answer(watch, 0);
	fs_helper_stop(&watch->tracer);
}
