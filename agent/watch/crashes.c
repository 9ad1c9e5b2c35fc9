#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

#include "agent/crash/report.h"
#include "agent/trace/client.h"
#include "agent/trace/watchdog.h"
#include "agent/watch/internal.h"
#include "common/base/log.h"

#define RESTART_INTERVAL (250 * FS_MILLISECOND)
/* A debugger, or an agent on its way out, lets go in the end. */
#define RETRY_INTERVAL FS_SECOND

enum {
	/* In a storm the rings still get their turn. */
	MESSAGES_PER_TURN = 8
};

static struct fs_error *submit_crash(struct fs_watch *watch, const struct fs_capture_files *files)
{
	FS_AUTO(remains) struct fs_remains remains = { 0 };
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__Crash *crash = NULL;
	FS_TRY(fs_remains_open(&remains, files, watch->modules));
	FS_TRY(fs_crash_report(&arena, &remains, &crash));

	struct fs_placement placement =
		fs_placement_parse((const char *)remains.cgroup.data, remains.cgroup.size);
	struct fs_application application;
	struct fs_workload workload;
	fs_runtimes_describe(&remains.runtimes, &remains.target, &application);
	fs_workload_identify(&watch->settings->naming, &placement, &application, &workload);
	FS_TRY(fs_workload_encode(&arena, &watch->settings->naming, &workload, &crash->workload));

	Fs__Batch batch = FS__BATCH__INIT;
	batch.crashes = &crash;
	batch.n_crashes = 1;
	fs_uplink_submit(watch->uplink, &batch);
	watch->crashes_captured++;
	fs_log(FS_LOG_INFO, "crash", "%s of %s, process %u", crash->kind, crash->program, crash->pid);
	return NULL;
}

static void count_lost(struct fs_watch *watch, uint64_t count, struct fs_error *error)
{
	if (fs_log_failure(FS_LOG_ERROR, "crash_lost", error))
		fs_uplink_count_dropped(watch->uplink, &(struct fs_tally){ .crashes = count });
}

static void on_answer(struct fs_watch *watch, const struct fs_tracer_message *answer)
{
	struct process *process = fs_process_get(watch, answer->pid);
	if (!process || answer->error == ESRCH || process->untraced == (answer->error != 0))
		return;
	process->untraced = answer->error;
	if (process->untraced)
		fs_status_note(watch->tracing_problem, "tracing_failed",
			       fs_error_wrap(fs_tracer_explain(answer), "crashes will be missed"));
}

/* Fails as fs_tracer_receive does. */
static struct fs_error *receive_one(struct fs_watch *watch, struct fs_tracer_message *message)
{
	FS_AUTO(capture_files) struct fs_capture_files files = { 0 };
	FS_TRY(fs_tracer_receive(&watch->tracer, message, &files));
	if (message->news == FS_TRACER_CRASH)
		count_lost(watch, 1, submit_crash(watch, &files));
	else if (message->news == FS_TRACER_MISSED)
		count_lost(watch, message->count,
			   fs_error_new(FS_LIMIT, "the tracer could not pass on %" PRIu64 " crashes",
					message->count));
	else
		on_answer(watch, message);
	return NULL;
}

/* Handles messages until the answer about `pid` comes, the tracer ends, or it is silent for too long. */
static void await_answer(struct fs_watch *watch, pid_t pid)
{
	struct pollfd news = { .fd = watch->tracer.socket, .events = POLLIN };
	struct fs_tracer_message message = { 0 };
	while (poll(&news, 1, (int)(FS_WATCHDOG_TIMEOUT / FS_MILLISECOND)) > 0 &&
	       !fs_failed(receive_one(watch, &message)))
		if (message.news == FS_TRACER_ANSWER && message.pid == pid)
			return;
}

void fs_crashes_receive(struct fs_watch *watch)
{
	for (int i = 0; i < MESSAGES_PER_TURN && watch->tracer.pid; i++) {
		struct fs_tracer_message message;
		FS_AUTO(error) struct fs_error *error = receive_one(watch, &message);
		if (error && error->code == FS_GONE) {
			fs_log(FS_LOG_WARNING, "tracer_ended",
			       "the tracer died or stalled; its tracees run on, and another starts");
			fs_helper_stop(&watch->tracer);
		}
		if (error)
			return;
	}
}

/* A request that fails needs no report: the tracer has ended, and its successor is asked anew. */
static bool ask(const struct fs_watch *watch, enum fs_tracer_verb verb, const struct process *process,
		bool confirm)
{
	struct fs_tracer_request request = { verb, process->pid, process->started, confirm };
	return watch->tracer.pid && !process->ended && !fs_failed(fs_tracer_ask(&watch->tracer, &request));
}

void fs_crashes_follow(struct fs_watch *watch, struct process *process, bool wait)
{
	process->traced_by = wait ? 0 : fs_clock_boot() + FS_WATCHDOG_TIMEOUT;
	if (ask(watch, FS_TRACER_FOLLOW, process, wait) && wait)
		await_answer(watch, process->pid);
}

void fs_crashes_release(const struct fs_watch *watch, const struct process *process)
{
	if (!process->untraced)
		ask(watch, FS_TRACER_RELEASE, process, false);
}

static void start_tracer(struct fs_watch *watch)
{
	struct fs_error *error =
		watch->tracer.pid ? NULL : fs_helper_start(FS_TRACER_NAME, true, &watch->tracer);
	error = error ?: fs_watch_wake_on(watch, watch->tracer.socket, WAKE_TRACER);
	if (error) {
		fs_helper_stop(&watch->tracer);
		fs_status_note(watch->tracing_problem, "tracing_failed", error);
	}
	FS_MAP_EACH(struct process, process, &watch->processes) {
		process->untraced = false;
		fs_crashes_follow(watch, process, false);
	}
}

void fs_crashes_start(struct fs_watch *watch)
{
	if (watch->settings->crashes == FS_CRASHES_OFF) {
		fs_crashes_stop(watch);
		return;
	}
	start_tracer(watch);
	if (geteuid() != 0)
		fs_log(FS_LOG_WARNING, "not_root",
		       "a set-uid program, such as sudo, gains no privileges under this agent's tracer; "
		       "fix: run the agent as root, or pass --crashes off");
}

void fs_crashes_keep_tracing(struct fs_watch *watch)
{
	int64_t since_last = watch->drained - watch->last_tracing_attempt;
	if (watch->settings->crashes == FS_CRASHES_OFF ||
	    since_last < (watch->tracer.pid ? RETRY_INTERVAL : RESTART_INTERVAL))
		return;
	watch->last_tracing_attempt = watch->drained;
	if (!watch->tracer.pid)
		start_tracer(watch);
	FS_MAP_EACH(const struct process, process, &watch->processes)
		if (process->untraced)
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
