#include "agent/watch/internal.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/text.h"

enum {
	SERVICES_MAX = 64,
	NOTES_MAX = 8,
	UNSEEN_MAX = 4
};

FS_GAUGE(process_count, "fleetstack_agent_processes", "Processes that are watched.");
FS_GAUGE(note_count, "fleetstack_agent_problems", "The notes that 'fleetstack hosts' shows for this agent.");

void fs_status_note(char problem[static FS_ERROR_TEXT_MAX], const char *event, struct fs_error *error)
{
	fs_error_format(error, problem);
	fs_log_failure(FS_LOG_WARNING, event, error);
}

static void add_service(Fs__AgentStatus *status, const char *service)
{
	for (size_t i = 0; i < status->n_services; i++)
		if (fs_equal(status->services[i], service))
			return;
	if (status->n_services < SERVICES_MAX)
		status->services[status->n_services++] = service;
}

/* A note that there is no memory for is left out. */
static void add_note(Fs__AgentStatus *status, struct fs_arena *arena, const char *text)
{
	const char *clean = text ? fs_text_clean(arena, text, FS_STRING_MAX) : NULL;
	if (clean && status->n_notes < NOTES_MAX)
		status->notes[status->n_notes++] = clean;
}

/* Each problem once, with the first service that has it. */
static void add_runtime_notes(const struct fs_watch *watch, Fs__AgentStatus *status, struct fs_arena *arena)
{
	FS_AUTO(map) struct fs_map told = { 0 };
	FS_MAP_EACH(const struct process, process, &watch->processes) {
		const char *problem = process->ended ? NULL : fs_runtimes_find_problem(&process->runtimes);
		bool added = false;
		if (problem && fs_map_put(&told, &problem, sizeof problem, 0, &added) && added)
			add_note(status, arena,
				 fs_arena_printf(arena, "%s: %s", process->workload.service, problem));
	}
}

/* One for all, as a host may have many such processes. */
static void add_listening_note(const struct fs_watch *watch, Fs__AgentStatus *status, struct fs_arena *arena)
{
	const struct process *first = NULL;
	unsigned count = 0;
	FS_MAP_EACH(const struct process, process, &watch->processes) {
		if (process->listening_problem && !process->ended && !count++)
			first = process;
	}
	if (!first)
		return;
	const char *others = count > 1 ? fs_arena_printf(arena, " and of %u more", count - 1) : "";
	add_note(status, arena,
		 fs_arena_printf(arena, "the exceptions of process %d (%s)%s have no type or stack: %s",
				 first->pid, first->workload.service, others ?: "",
				 first->listening_problem));
}

static void add_notes(const struct fs_watch *watch, unsigned rate, Fs__AgentStatus *status,
		      struct fs_arena *arena)
{
	unsigned unsampled = 0, untraced = 0, uncounted = 0, planned = 0;
	FS_MAP_EACH(const struct process, process, &watch->processes) {
		unsampled +=
			!process->ended &&
			(watch->poller.is_on ? process->polled.refusals >= LASTING_REFUSALS : !process->tap);
		untraced += !process->ended && process->followed && !status->stopping &&
			    !fs_crashes_is_traced(watch, process);
		uncounted += !process->ended && process->throws_refused;
		planned += !process->ended && process->plan_key;
	}
	add_note(status, arena, fs_budget_explain(watch, arena));
	if (unsampled && watch->sampling_problem[0])
		add_note(status, arena,
			 fs_arena_printf(arena, "%u of %u processes not sampled: %s", unsampled,
					 status->processes, watch->sampling_problem));
	if (untraced && watch->tracing_problem[0])
		add_note(status, arena,
			 fs_arena_printf(arena, "%u of %u processes not traced: %s", untraced,
					 status->processes, watch->tracing_problem));
	if (uncounted)
		add_note(status, arena,
			 fs_arena_printf(arena, "the exceptions of %u processes are not counted: %s",
					 uncounted, watch->throws_problem));
	if (planned && watch->chains_problem[0] && !watch->poller.is_on)
		add_note(status, arena,
			 fs_arena_printf(arena,
					 "samples of %u processes lack frames that their runtime keeps off "
					 "the stack: %s; "
					 "fix: allow BPF (root, Linux 5.10), or pass --sampler ptrace",
					 planned, watch->chains_problem));
	add_runtime_notes(watch, status, arena);
	add_listening_note(watch, status, arena);
	add_note(status, arena, fs_crashes_missing_handler(watch));
	if (watch->perf_problem[0])
		add_note(status, arena, watch->perf_problem);
	if (rate < status->hz / watch->budget.governor.slowdown * 3 / 4)
		add_note(status, arena,
			 fs_arena_printf(arena,
					 "threads are looked at %u times a second instead of %u, as more "
					 "would cost too much; CPU times are still right",
					 rate, status->hz));
	if (watch->user_time_only)
		add_note(status, arena, "time in the kernel is not sampled; fix: run the agent as root");
	const char *hidden = watch->kernel_frames ? fs_kernel_frames_problem(watch->kernel_frames) : NULL;
	if (hidden && !watch->user_time_only)
		add_note(status, arena,
			 fs_arena_printf(arena, "stacks lack the kernel's frames: %s", hidden));
	if (watch->inlining.problem[0])
		add_note(status, arena, watch->inlining.problem);
	if (!status->processes && !status->stopping)
		add_note(status, arena, "no running process is selected; fix: check --match and --cgroup");
}

static const char *method_of(const struct fs_watch *watch, const struct process *process)
{
	if (process->followed && !process->refused)
		return "trace";
	return watch->core.reports_here && !process->undumpable && watch->settings->crashes != FS_CRASHES_OFF
		       ? "core"
		       : "off";
}

static void list_unseen(const struct fs_watch *watch, const struct process *process,
			Fs__ServiceCapture *capture)
{
	const char **unseen = capture->unseen;
	bool has_log = watch->kernel_log.fd >= 0;
	if (fs_equal(capture->method, "trace")) {
		if (!watch->core.reports_here)
			*unseen++ = "crashes while the agent is down";
		if (!watch->core.reports_here && !(process->reasons & BY_PID))
			*unseen++ = "a crash in the first moment after a start";
	} else if (fs_equal(capture->method, "core")) {
		*unseen++ = has_log ? "the stacks of an OOM kill" : "OOM kills";
		*unseen++ = "crashes of a process that forbids core dumps";
	} else if (process->undumpable && watch->settings->crashes != FS_CRASHES_OFF) {
		*unseen++ = "crashes: it forbids core dumps, or gave up root before the handler came";
	} else {
		*unseen++ = has_log ? "any crash but an OOM kill" : "any crash";
	}
	bool dies_by_exit = fs_runtimes_die_by_exit(&process->runtimes);
	if (dies_by_exit && fs_equal(capture->method, "core"))
		*unseen++ = "its runtime's deaths that are an exit status: only a tracer sees those";
	if (!fs_equal(capture->method, "off"))
		*unseen++ = dies_by_exit ? "an exit with a status of its own choice, or SIGKILL"
					 : "deaths by an exit status or SIGKILL";
	capture->n_unseen = (size_t)(unseen - capture->unseen);
}

/* An entry that there is no room or memory for is left out. */
static void add_capture(const struct fs_watch *watch, const struct process *process, struct fs_arena *arena,
			Fs__AgentStatus *status)
{
	const char *method = method_of(watch, process);
	for (size_t i = 0; i < status->n_captures; i++) {
		Fs__ServiceCapture *known = status->captures[i];
		if (fs_equal(known->service, process->workload.service) && fs_equal(known->method, method)) {
			known->processes++;
			return;
		}
	}
	Fs__ServiceCapture *capture;
	if (status->n_captures == SERVICES_MAX || !FS_MESSAGE_NEW(arena, capture, service_capture) ||
	    !FS_ARENA_NEW(arena, capture->unseen, UNSEEN_MAX))
		return;
	capture->service = process->workload.service;
	capture->method = method;
	capture->processes = 1;
	list_unseen(watch, process, capture);
	status->captures[status->n_captures++] = capture;
}

static const char *main_method(const struct fs_watch *watch)
{
	unsigned crashes = watch->settings->crashes;
	if (crashes == FS_CRASHES_OFF || fs_crashes_missing_handler(watch))
		return "off";
	return watch->core.reports_here && (crashes != FS_CRASHES_TRACE || watch->settings->all) ? "core"
												 : "trace";
}

void fs_status_report(struct fs_watch *watch, bool stopping)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *services[SERVICES_MAX], *notes[NOTES_MAX];
	Fs__ServiceCapture *captures[SERVICES_MAX];
	Fs__AgentStatus status = FS__AGENT_STATUS__INIT;
	status.flush_ms = (uint32_t)(watch->settings->flush / FS_MILLISECOND);
	status.hz = (uint32_t)watch->settings->hz;
	status.sampler = watch->poller.is_on ? "ptrace" : "perf";
	status.crash_capture = main_method(watch);
	status.exceptions = watch->settings->exceptions;
	status.memory_interval_ms = (uint32_t)(fs_footprints_interval(&watch->footprints) / FS_MILLISECOND);
	status.memory_left_out = watch->footprints.left_out;
	status.captures = captures;
	status.stopping = stopping;
	status.standing = fs_watch_is_standing(watch) && !watch->command_started;
	Fs__Budget budget = FS__BUDGET__INIT;
	fs_budget_describe(watch, &budget);
	status.budget = &budget;
	status.services = services;
	status.notes = notes;
	FS_MAP_EACH(struct process, process, &watch->processes) {
		status.processes += !process->ended;
		status.exceptions |= process->listener_ops != NULL;
		if (!process->target.executable || fs_failed(fs_process_refresh(watch, process)))
			continue;
		add_service(&status, process->workload.service);
		add_capture(watch, process, &arena, &status);
	}
	add_notes(watch, watch->poller.is_on ? fs_polling_rate(watch) : status.hz, &status, &arena);
	fs_gauge(&process_count, status.processes);
	fs_gauge(&note_count, status.n_notes);
	fs_uplink_report(watch->uplink, &status);
}
