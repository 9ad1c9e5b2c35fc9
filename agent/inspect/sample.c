#include "agent/inspect/sample.h"

#include <errno.h>
#include <poll.h>

#include "agent/inspect/costs.h"
#include "agent/inspect/successor.h"
#include "common/base/text.h"

/* The pause grows with what is copied. */
#define STACK_MAX (16 * FS_MIB)
#define SUCCESSOR_TIMEOUT FS_MINUTE
#define SUCCESSOR_INTERVAL (50 * FS_MILLISECOND)
#define PROGRESS_INTERVAL (50 * FS_MILLISECOND)
#define INTERVAL_MAX FS_DAY

enum {
	PROCESSES_MAX = 1000,
	NOTES_MAX = PROCESSES_MAX + 8,
	NOTEWORTHY_PERCENT = 5,
};

struct run {
	struct fs_inspection *inspection;
	const Fs__SampleRequest *request;
	Fs__SampleReport *report;
	struct fs_subject subject;
	struct fs_predecessor predecessor;
	struct fs_costs costs;
	int64_t began, progress_due;
	int64_t process_cpu; /* between the snapshots; it includes threads that none of them saw */
	bool cancelled;
};

static void fs_cleanup_run(struct run *run)
{
	fs_subject_close(&run->subject);
	fs_predecessor_fini(&run->predecessor);
	fs_costs_fini(&run->costs);
}

static struct fs_error *add_note(const struct run *run, const char *text)
{
	FS_NEED(text && (text = fs_text_clean(run->inspection->arena, text, FS_STRING_MAX)));
	run->report->notes[run->report->n_notes++] = text;
	return NULL;
}

static bool is_over(const struct run *run)
{
	return run->cancelled || run->costs.is_full || run->costs.snapshots == run->request->snapshots;
}

/* Also ends with the process, whose status is to be had only until its parent has it. */
static void await(struct run *run, int64_t deadline)
{
	struct pollfd waits[] = { { .fd = run->inspection->socket, .events = POLLIN },
				  { .fd = run->subject.pidfd, .events = POLLIN } };
	TEMP_FAILURE_RETRY(poll(waits, FS_COUNT(waits), fs_poll_timeout(deadline)));
	run->cancelled = waits[0].revents;
}

static struct fs_error *report_progress(struct run *run)
{
	int64_t now = fs_clock_boot();
	run->report->elapsed_ns = now - run->began;
	if (now < run->progress_due && !is_over(run))
		return NULL;
	run->progress_due = now + PROGRESS_INTERVAL;
	return fs_inspection_progress(run->inspection, run->costs.snapshots, run->request->snapshots, NULL);
}

/* An exec makes it another program. */
static struct fs_error *list_process(struct run *run, const struct fs_snapshot *snapshot, bool is_first)
{
	Fs__SampleReport *report = run->report;
	const char *executable = snapshot->remains.process.executable;
	if ((!is_first && fs_equal(executable, run->subject.executable)) ||
	    report->n_processes == PROCESSES_MAX)
		return NULL;
	memcpy(run->subject.executable, executable, sizeof run->subject.executable);
	return fs_snapshot_identify(snapshot, run->inspection->arena,
				    &report->processes[report->n_processes++]);
}

/* To the end of the run, or else with the reason why not. */
static struct fs_error *sample_subject(struct run *run)
{
	FS_AUTO(snapshot)
	struct fs_snapshot snapshot = { .repeated = true,
					.with_kernel = run->request->kernel,
					.stack_max = STACK_MAX };
	int64_t due = fs_clock_boot(), earlier_cpu = run->process_cpu, first_cpu = 0;
	fs_subject_expect_end(&run->subject);
	for (bool is_first = true; !is_over(run); is_first = false) {
		if (fs_subject_has_ended(&run->subject))
			return fs_subject_ended(&run->subject);
		int64_t cpu = fs_probe_process_cpu(run->subject.pid);
		FS_TRY(fs_snapshot_take(&snapshot, &run->subject, run->inspection->modules));
		if (is_first)
			first_cpu = fs_probe_process_cpu(run->subject.pid);
		run->process_cpu = earlier_cpu + FS_MAX(cpu - first_cpu, 0);
		FS_TRY(list_process(run, &snapshot, is_first));
		FS_TRY(fs_costs_add(&run->costs, &snapshot, is_first));
		FS_TRY(report_progress(run));
		/* One that is late is not made up for by a quicker next. */
		int64_t now = fs_clock_boot();
		due = FS_MAX(due + run->request->interval_ns, now + run->request->interval_ns / 2);
		if (!is_over(run))
			await(run, due);
	}
	return NULL;
}

/* Leaves the subject closed if none comes. */
static struct fs_error *await_successor(struct run *run, const char *end)
{
	const char *note = fs_arena_printf(run->inspection->arena, "%s; waiting for its replacement", end);
	FS_NEED(note);
	fs_subject_close(&run->subject);
	FS_TRY(fs_inspection_progress(run->inspection, run->costs.snapshots, run->request->snapshots, note));
	for (int64_t deadline = fs_clock_boot() + SUCCESSOR_TIMEOUT;
	     !run->cancelled && fs_clock_boot() < deadline;) {
		pid_t pid = 0;
		int64_t started = 0;
		FS_TRY(fs_successor_find(&run->predecessor, &pid, &started));
		FS_AUTO(error)
		struct fs_error *error = pid ? fs_subject_open(pid, started, &run->subject) : NULL;
		if (run->subject.pid || (error && error->code != FS_GONE))
			return fs_take(error);
		run->cancelled = !fs_inspection_wait(run->inspection, fs_clock_boot() + SUCCESSOR_INTERVAL);
	}
	return NULL;
}

static struct fs_error *sample_all(struct run *run)
{
	for (;;) {
		if (run->request->follow)
			FS_TRY(fs_predecessor_note(&run->predecessor, &run->subject));
		FS_AUTO(error) struct fs_error *error = sample_subject(run);
		if (!error || !run->request->follow || !fs_subject_has_ended(&run->subject) ||
		    run->report->n_notes == PROCESSES_MAX)
			return fs_take(error);
		FS_AUTO(error) struct fs_error *failure = await_successor(run, error->message);
		if (!failure && !run->subject.pid)
			return fs_error_new(FS_GONE, "%s; no replacement came", error->message);
		FS_TRY(add_note(run, error->message));
		FS_TRY(fs_take(failure));
	}
}

static bool is_noteworthy(int64_t part, int64_t whole)
{
	return part >= FS_MILLISECOND && part >= whole / 100 * NOTEWORTHY_PERCENT;
}

static struct fs_error *add_notes(const struct run *run)
{
	struct fs_arena *arena = run->inspection->arena;
	const struct fs_costs *costs = &run->costs;
	int64_t unlisted = run->process_cpu - costs->cpu;
	char time[FS_TIME_TEXT_MAX];
	if (is_noteworthy(costs->shared_cpu, costs->cpu))
		FS_TRY(add_note(
			run, fs_arena_printf(arena,
					     "%s of CPU went to bursts between snapshots. It is shared among "
					     "the stacks in which each thread's other bursts were seen.",
					     fs_format_duration(costs->shared_cpu, time))));
	if (is_noteworthy(costs->unseen_cpu, costs->cpu))
		FS_TRY(add_note(
			run,
			fs_arena_printf(
				arena,
				"%s of CPU is listed as " FS_UNSEEN_FUNCTION
				": its threads were asleep or in a system call whenever they were seen. More "
				"snapshots (-s) at a shorter interval (-i) will meet them.",
				fs_format_duration(costs->unseen_cpu, time))));
	/* The clocks of running threads lag by a tick. */
	if (is_noteworthy(unlisted - 20 * FS_MILLISECOND, run->process_cpu))
		FS_TRY(add_note(run, fs_arena_printf(arena,
						     "%s of CPU is not listed: threads used it and exited "
						     "before the next snapshot.",
						     fs_format_duration(unlisted, time))));
	if (costs->late)
		FS_TRY(add_note(
			run,
			fs_arena_printf(arena,
					"Threads that got no CPU on which to stop were skipped, %u in all.",
					costs->late)));
	if (run->request->kernel && !costs->in_kernel)
		FS_TRY(add_note(run, FS_NO_KERNEL_FRAMES));
	if (costs->spared)
		FS_TRY(add_note(run, "The stack of a thread that waits in a write is cut, since a stop could "
				     "shorten the write. 'fleetstack threads' shows all of it."));
	return NULL;
}

static struct fs_error *send_report(struct run *run, const struct fs_error *failure)
{
	Fs__SampleReport *report = run->report;
	char text[FS_ERROR_TEXT_MAX];
	report->ended_early = run->costs.snapshots < run->request->snapshots;
	const char *end = run->cancelled ? "cancelled" : "the report can hold no more stacks or threads";
	if (report->ended_early)
		FS_NEED(report->end =
				fs_text_clean(run->inspection->arena,
					      failure ? fs_error_format(failure, text) : end, FS_STRING_MAX));
	FS_TRY(fs_costs_export(&run->costs, run->inspection->arena, report));
	FS_TRY(add_notes(run));
	Fs__InspectEvent event = FS__INSPECT_EVENT__INIT;
	event.sample = report;
	return fs_inspection_emit(run->inspection, &event);
}

struct fs_error *fs_inspect_sample(struct fs_inspection *inspection)
{
	FS_AUTO(run) struct run run = { .inspection = inspection, .request = inspection->request->sample };
	if (!run.request->snapshots || run.request->interval_ns < 0 ||
	    run.request->interval_ns > INTERVAL_MAX)
		return fs_error_new(FS_USAGE,
				    "sample needs at least one snapshot, and an interval of at most a day");
	FS_NEED(FS_MESSAGE_NEW(inspection->arena, run.report, sample_report) &&
		FS_ARENA_NEW(inspection->arena, run.report->processes, PROCESSES_MAX) &&
		FS_ARENA_NEW(inspection->arena, run.report->notes, NOTES_MAX));
	ProtobufCBinaryData roster = inspection->request->roster;
	FS_NEED(!roster.len ||
		(run.predecessor.roster = fs_arena_copy(inspection->arena, roster.data, roster.len)));
	FS_TRY(fs_subject_find(inspection, &run.subject));
	run.began = fs_clock_boot();
	/* Whatever ends the run, what has been collected is worth more than the error alone. */
	FS_AUTO(error) struct fs_error *failure = sample_all(&run);
	fs_subject_close(&run.subject);
	return run.costs.snapshots ? send_report(&run, failure) : fs_take(failure);
}
