#include "agent/runtime/dotnet/events/subject.h"

#include <stdio.h>
#include <sys/socket.h>

#include "common/base/file.h"
#include "common/base/packet.h"
#include "common/base/procfs.h"
#include "common/base/text.h"

/* A token bucket, kept as time: each throw during a session spends some, and the clock pays it back. */
#define THROW_COST (FS_SECOND / 2000)
#define ALLOWANCE (200000 * THROW_COST)
#define ALLOWANCE_TO_RESUME (10000 * THROW_COST)
#define BYTES_PER_THROW (4 * FS_KIB) /* a longer one costs more */

#define RETRY_MIN (2 * FS_MILLISECOND)
#define RETRY_MAX FS_MINUTE
/* An exit takes the socket away too, and is no problem. */
#define PATIENCE FS_SECOND
#define ANSWER_TIME_MAX (10 * FS_SECOND)

#define NEWS_INTERVAL (100 * FS_MILLISECOND)
/* A batch goes thread by thread. A part of one could have an exception's `await` without its throw. */
#define BATCH_TIME_MAX (500 * FS_MILLISECOND)
#define ECHO_INTERVAL (250 * FS_MILLISECOND)
/* Ten times what the runtime takes to send an event. */
#define DELAY_MAX FS_SECOND

enum {
	ECHOES = 16,
	EVENT_OVERHEAD = 128, /* in the runtime's buffer */
};

void fs_subject_init(struct fs_subject *subject, const struct fs_events_request *request, int64_t now)
{
	*subject = (struct fs_subject){ .request = *request, .deaf_since = now, .report.had_gap = true };
}

void fs_subject_fini(struct fs_subject *subject)
{
	fs_session_close(&subject->hearing);
	fs_session_close(&subject->mute);
	fs_summary_fini(&subject->summary);
}

static void on_throw(void *context, const struct fs_throw_event *event)
{
	struct fs_subject *subject = context;
	fs_summary_add(&subject->summary, event, subject->request.keeps_messages);
	subject->buffered +=
		EVENT_OVERHEAD + event->type.size + event->message.size + event->depth * sizeof(uint64_t);
	subject->spent_until += THROW_COST;
	subject->has_news = true;
}

static void ignore_throw(void *context FS_UNUSED, const struct fs_throw_event *event FS_UNUSED)
{
}

static void set_problem(struct fs_subject *subject, struct fs_error *error)
{
	char text[FS_ERROR_TEXT_MAX];
	snprintf(subject->report.problem, sizeof subject->report.problem, "%s", fs_error_format(error, text));
	subject->has_news = true;
	fs_error_free(error);
}

static void retry_later(struct fs_subject *subject, int64_t now, int64_t at_least)
{
	subject->deaf_since = subject->deaf_since ?: now;
	subject->not_before =
		FS_MAX(subject->not_before,
		       now + FS_MIN(FS_MAX((now - subject->deaf_since) / 8, at_least), RETRY_MAX));
}

static void fail(struct fs_subject *subject, int64_t now, struct fs_error *error)
{
	retry_later(subject, now, PATIENCE);
	subject->has_news = true;
	if (error->code == FS_UNSUPPORTED || error->code == FS_MALFORMED)
		subject->not_before = FS_MAX(subject->not_before, now + RETRY_MAX);
	if (subject->not_before >= now + RETRY_MAX || now - subject->deaf_since >= PATIENCE)
		set_problem(subject, error);
	else
		fs_error_free(error);
}

struct census {
	bool has_finalizer;    /* the runtime starts that thread when it is all but ready */
	unsigned pipe_threads; /* one serves the socket, and each session has one */
};

static struct census count_threads(pid_t pid)
{
	struct census census = { 0 };
	FS_AUTO(array) fs_pids threads = { 0 };
	fs_error_free(fs_proc_list(pid, &threads));
	FS_ARRAY_EACH(thread, &threads) {
		char path[FS_PROC_PATH_MAX];
		FS_AUTO(buffer) struct fs_buffer name = { 0 };
		snprintf(path, sizeof path, "/proc/%d/task/%d/comm", pid, *thread);
		fs_error_free(fs_file_read(AT_FDCWD, path, FS_COMM_MAX, &name));
		census.has_finalizer |= fs_equal(fs_buffer_text(&name), ".NET Finalizer\n");
		census.pipe_threads += fs_equal(fs_buffer_text(&name), ".NET EventPipe\n");
	}
	return census;
}

static void open_mute(struct fs_subject *subject)
{
	if (fs_session_is_open(&subject->mute))
		return;
	subject->mute.received = 0;
	fs_error_free(fs_session_open(&subject->mute, &subject->request.peer, true));
}

/*
 * A helper that was killed has left its session, which the runtime ends only when it fails to send an event.
 * The end of any session is an event in all others, so a brief one sweeps them away.
 */
static bool await_start(struct fs_subject *subject, int64_t now)
{
	struct census census = count_threads(subject->request.peer.pid);
	if (census.pipe_threads > 1)
		open_mute(subject);
	/* A program may rename that thread. */
	subject->has_started = census.has_finalizer || now - subject->deaf_since > ANSWER_TIME_MAX;
	if (!subject->has_started)
		retry_later(subject, now, RETRY_MIN);
	return subject->has_started;
}

static void attempt(struct fs_subject *subject, int64_t now)
{
	if (!subject->has_started && !await_start(subject, now))
		return;
	subject->attempted = now;
	subject->report.had_gap = true;
	struct fs_error *error = fs_session_open(&subject->hearing, &subject->request.peer, false);
	if (error)
		fail(subject, now, error);
}

/* An exit waits a moment for any session, and so a mute one lets the agent read the last count. */
static void pause_for_storm(struct fs_subject *subject, int64_t now)
{
	subject->report.is_paused = subject->report.had_gap = true;
	fs_session_stop(&subject->hearing, now);
	open_mute(subject);
}

static void note_change(struct fs_subject *subject, int64_t now)
{
	subject->was_running = !subject->was_running;
	subject->has_news = true;
	if (!subject->was_running) {
		if (!subject->report.is_paused)
			retry_later(subject, now, PATIENCE);
		return;
	}
	subject->report.had_gap = true;
	subject->report.is_paused = false;
	subject->report.problem[0] = '\0';
	subject->deaf_since = 0;
}

static void hear(struct fs_subject *subject, int64_t now)
{
	struct fs_session *hearing = &subject->hearing;
	subject->spent_until = FS_MAX(subject->spent_until, now);
	struct fs_error *error = fs_session_turn(hearing, now, on_throw, subject);
	subject->spent_until += (int64_t)(hearing->received * THROW_COST / BYTES_PER_THROW);
	subject->spent_until += (int64_t)FS_MIN(hearing->dropped, ALLOWANCE / THROW_COST) * THROW_COST;
	subject->report.dropped += hearing->dropped;
	subject->has_news |= hearing->dropped || !fs_session_is_open(hearing);
	hearing->received = hearing->dropped = 0;
	if (hearing->stream.seems_partial && subject->summary.heard && !subject->held_until)
		subject->held_until = now + BATCH_TIME_MAX;
	if (error)
		fail(subject, now, error);
	if (fs_session_is_running(hearing) && subject->was_running && subject->spent_until - now > ALLOWANCE)
		pause_for_storm(subject, now);
	if (fs_session_is_running(hearing) != subject->was_running)
		note_change(subject, now);
	if (!fs_session_is_open(hearing))
		subject->not_before = FS_MAX(FS_MAX(subject->not_before, now + PATIENCE),
					     subject->spent_until - ALLOWANCE + ALLOWANCE_TO_RESUME);
}

/* The request stays, as another would only queue behind it. */
static int64_t answer_due(const struct fs_subject *subject)
{
	enum fs_call_phase phase = subject->hearing.start.phase;
	return (phase == FS_CALL_DIALING || phase == FS_CALL_ASKED) && !subject->report.problem[0]
		       ? subject->attempted + ANSWER_TIME_MAX
		       : FS_NEVER;
}

static int64_t attempt_due(const struct fs_subject *subject)
{
	return fs_session_is_open(&subject->hearing) || subject->request.finishes ? FS_NEVER
										  : subject->not_before;
}

void fs_subject_turn(struct fs_subject *subject, int64_t now)
{
	if (subject->request.finishes)
		fs_session_stop(&subject->hearing, now);
	if (fs_session_is_open(&subject->hearing))
		hear(subject, now);
	if (now >= attempt_due(subject))
		attempt(subject, now);
	if (now >= answer_due(subject))
		set_problem(
			subject,
			fs_error_remedy(fs_error_new(FS_TIMEOUT, "its diagnostics socket does not answer"),
					"see whether it is stopped, or another tool has stalled there"));
	fs_error_free(fs_session_turn(&subject->mute, now, ignore_throw, NULL));
	if (subject->mute.received > FS_MIB)
		fs_session_close(&subject->mute);
	if (subject->request.finishes ||
	    (fs_session_is_running(&subject->mute) && !subject->report.is_paused))
		fs_session_stop(&subject->mute, now);
}

static int64_t plan_session(const struct fs_session *session, struct pollfd waits[static 2])
{
	const struct fs_call *calls[] = { &session->start, &session->stop };
	for (size_t i = 0; i < FS_COUNT(calls); i++)
		waits[i] = (struct pollfd){ .fd = calls[i]->phase == FS_CALL_CLOSED ? -1 : calls[i]->fd,
					    .events = POLLIN };
	if (session->deadline && !session->was_asked_to_stop && session->start.phase == FS_CALL_ANSWERED)
		return 0;
	return session->deadline ?: FS_NEVER;
}

int64_t fs_subject_plan(const struct fs_subject *subject, struct pollfd waits[static FS_SUBJECT_WAITS])
{
	int64_t hearing = plan_session(&subject->hearing, waits),
		mute = plan_session(&subject->mute, waits + 2);
	return FS_MIN(FS_MIN(hearing, mute), FS_MIN(attempt_due(subject), answer_due(subject)));
}

bool fs_subject_is_over(const struct fs_subject *subject)
{
	return subject->request.finishes && !fs_session_is_open(&subject->hearing) &&
	       !fs_session_is_open(&subject->mute);
}

int64_t fs_subject_report_due(const struct fs_subject *subject)
{
	if (fs_subject_is_over(subject))
		return 0;
	if (subject->held_until && subject->was_running && subject->hearing.stream.seems_partial)
		return subject->held_until;
	if (subject->has_news)
		return subject->reported + (fs_session_is_open(&subject->hearing) ? NEWS_INTERVAL : 0);
	return subject->echoes && subject->was_running ? subject->reported + ECHO_INTERVAL : FS_NEVER;
}

static void complete_report(struct fs_subject *subject, int64_t now)
{
	struct fs_events_report *report = &subject->report;
	const struct fs_session *hearing = &subject->hearing;
	report->serial = subject->request.serial;
	report->heard = subject->summary.heard;
	report->unsorted = subject->summary.unsorted;
	report->heard_the_end = hearing->ended_whole && !report->is_paused;
	report->is_deaf = !subject->was_running && !report->heard_the_end;
	report->is_last = fs_subject_is_over(subject);
	/* A thread's last events may have been dropped, which shows only with its next. */
	report->had_gap |= report->dropped || subject->buffered > FS_SESSION_BUFFER / 4;
	if (fs_session_is_open(hearing))
		report->complete = subject->was_running ? now - DELAY_MAX : 0;
	else
		report->complete = report->is_last ? FS_NEVER : subject->not_before;
}

bool fs_subject_report(struct fs_subject *subject, int socket, int64_t now)
{
	const struct fs_buffer *encoded = &subject->summary.encoded;
	FS_AUTO(descriptors) struct fs_descriptors file = { 0 };
	complete_report(subject, now);
	file.count =
		encoded->size && !fs_failed(fs_file_in_memory(encoded->data, encoded->size, &file.fds[0]));
	if (encoded->size && !file.count)
		subject->report.unsorted = subject->report.heard;
	if (!fs_packet_send(socket, &subject->report, sizeof subject->report, &file, MSG_DONTWAIT))
		return false;
	fs_summary_fini(&subject->summary);
	subject->echoes = subject->has_news ? ECHOES : subject->echoes - (subject->echoes > 0);
	subject->has_news = subject->report.had_gap = false;
	subject->report.dropped = subject->buffered = 0;
	subject->held_until = 0;
	subject->reported = now;
	return true;
}
