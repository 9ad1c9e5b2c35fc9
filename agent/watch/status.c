#include "agent/watch/internal.h"
#include "common/base/log.h"
#include "common/base/text.h"

enum {
	SERVICES_MAX = 64,
	NOTES_MAX = 4
};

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

static void add_notes(const struct fs_watch *watch, Fs__AgentStatus *status, struct fs_arena *arena)
{
	unsigned unsampled = 0, untraced = 0;
	FS_MAP_EACH(const struct process, process, &watch->processes) {
		unsampled += !process->ended && !process->tap;
		untraced += !process->ended && (process->untraced || !watch->tracer.pid);
	}
	if (unsampled && watch->sampling_problem[0])
		add_note(status, arena,
			 fs_arena_printf(arena, "%u of %u processes not sampled: %s", unsampled,
					 status->processes, watch->sampling_problem));
	if (untraced && watch->tracing_problem[0])
		add_note(status, arena,
			 fs_arena_printf(arena, "%u of %u processes not traced: %s", untraced,
					 status->processes, watch->tracing_problem));
	if (watch->user_time_only)
		add_note(status, arena, "time in the kernel is not sampled; fix: run the agent as root");
	if (!status->processes && !status->stopping)
		add_note(status, arena, "no running process is selected; fix: check --match and --cgroup");
}

void fs_status_report(struct fs_watch *watch, bool stopping)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *services[SERVICES_MAX], *notes[NOTES_MAX];
	Fs__AgentStatus status = FS__AGENT_STATUS__INIT;
	status.flush_ms = (uint32_t)(watch->settings->flush / FS_MILLISECOND);
	status.hz = (uint32_t)watch->settings->hz;
	status.sampler = watch->rings.all.count ? "perf" : "off";
	status.crash_capture = watch->settings->crashes == FS_CRASHES_OFF ? "off" : "trace";
	status.stopping = stopping;
	status.services = services;
	status.notes = notes;
	FS_MAP_EACH(struct process, process, &watch->processes) {
		status.processes += !process->ended;
		if (process->target.executable && !fs_failed(fs_process_refresh(watch, process)))
			add_service(&status, process->workload.service);
	}
	add_notes(watch, &status, &arena);
	fs_uplink_report(watch->uplink, &status);
}
