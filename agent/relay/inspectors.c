#include <errno.h>
#include <sys/socket.h>

#include "agent/relay/internal.h"
#include "common/base/text.h"
#include "proto/inspector.h"
#include "proto/rpc/wire.h"

/* An inspector that stalls in the middle of a message must not hold the job's thread. */
#define MESSAGE_SECONDS 10
#define THREADS_TIME (2 * FS_MINUTE)
#define CANCEL_TIME (30 * FS_SECOND)
#define EXIT_TIME FS_SECOND

static bool claim_place(struct fs_link *link)
{
	FS_LOCK(&link->mutex);
	bool has_room = link->inspectors < INSPECTORS_MAX;
	link->inspectors += has_room;
	return has_room;
}

static void release_place(struct fs_link *link)
{
	FS_LOCK(&link->mutex);
	link->inspectors--;
}

/* Once the inspector is reaped. */
static void forget_inspector(struct job *job, struct subject *subject)
{
	fs_cleanup_fd(&subject->socket);
	subject->inspector = 0;
	job->running--;
	fs_families_orphan(job, subject);
	release_place(job->link);
}

static void reap(struct job *job, struct subject *subject, int64_t deadline)
{
	if (!subject->inspector)
		return;
	fs_cleanup_fd(&subject->socket);
	fs_inspector_reap(subject->inspector, deadline);
	forget_inspector(job, subject);
}

static struct fs_error *pass_on(struct job *job, const struct subject *subject, Fs__InspectEvent *event)
{
	Fs__RelayEvent wrapper = FS__RELAY_EVENT__INIT;
	wrapper.process = subject->process;
	wrapper.event = event;
	if (!event->end || *job->order->service)
		return fs_outbox_add(job, &wrapper);
	job->end.code = event->end->code;
	FS_NEED(job->end.message = fs_arena_strdup(&job->arena, event->end->message));
	return NULL;
}

struct fs_error *fs_inspectors_fail(struct job *job, struct subject *subject, struct fs_error *error)
{
	char text[FS_ERROR_TEXT_MAX];
	Fs__InspectEnd end = FS__INSPECT_END__INIT;
	Fs__InspectEvent event = FS__INSPECT_EVENT__INIT;
	end.code = fs_status_of_code(error->code);
	end.message = fs_text_clean(&subject->arena, fs_error_format(error, text), FS_STRING_MAX)
			      ?: "out of memory";
	event.end = &end;
	fs_error_free(error);
	reap(job, subject, fs_clock_boot() + EXIT_TIME);
	return pass_on(job, subject, &event);
}

/* Built afresh, so that no field of the order reaches the inspector unless it is named here. */
static struct fs_error *send_request(const struct job *job, const struct subject *subject,
				     struct fs_arena *arena)
{
	const Fs__InspectRequest *asked = job->order->inspect;
	Fs__InspectRequest request = FS__INSPECT_REQUEST__INIT;
	Fs__InspectTarget target = FS__INSPECT_TARGET__INIT;
	Fs__CatchRequest catch = FS__CATCH_REQUEST__INIT;
	target.pid = subject->process->pid;
	target.started_ns = subject->process->started_ns;
	request.target = &target;
	request.sample = asked->sample;
	request.threads = asked->threads;
	request.heap = asked->heap;
	request.checkup = asked->checkup;
	request.debug_dirs = job->debug_dirs.items;
	request.n_debug_dirs = job->debug_dirs.count;
	if (job->roster >= 0) {
		const char *path = fs_arena_printf(arena, "/proc/self/fd/%d", FS_INSPECT_SHARED);
		FS_NEED(path);
		request.roster = fs_bytes(path, strlen(path));
	}
	if (asked->catch_) {
		request.catch_ = &catch;
		catch.on = asked->catch_->on;
		catch.n_on = asked->catch_->n_on;
		catch.count = asked->catch_->count;
		/* Across the fleet the operator's end keeps the time. */
		catch.timeout_ns = *job->order->service ? 0 : asked->catch_->timeout_ns;
		if (asked->catch_->save_core.len)
			FS_TRY(fs_cores_place(job, arena, (pid_t)target.pid, &catch.save_core));
	}
	return fs_stream_send(subject->socket, &request.base);
}

static struct fs_error *start(struct job *job, struct subject *subject)
{
	if (!claim_place(job->link))
		return fs_error_new(
			FS_LIMIT, "the agent inspects %d processes already; fix: end an inspection, or wait",
			INSPECTORS_MAX);
	sigset_t none;
	sigemptyset(&none);
	struct fs_inspector_setup setup = { .program = "/proc/self/exe",
					    .signal_mask = &none,
					    .shared = job->roster >= 0 ? &job->roster : NULL };
	pid_t pid = 0;
	struct fs_error *error = fs_inspector_start(&setup, &pid, &subject->socket);
	if (error) {
		release_place(job->link);
		return error;
	}
	subject->inspector = pid;
	subject->deadline = job->order->inspect->threads || job->order->inspect->checkup
				    ? fs_clock_boot() + THREADS_TIME
				    : FS_NEVER;
	job->running++;
	setsockopt(subject->socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ MESSAGE_SECONDS, 0 },
		   sizeof(struct timeval));
	FS_NEED(job->pids.count == FS_JOB_PIDS_MAX || fs_array_push(&job->pids, subject->process->pid));
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	return send_request(job, subject, &arena);
}

struct fs_error *fs_inspectors_start(struct job *job, struct subject *subject)
{
	subject->begun = true;
	struct fs_error *error = start(job, subject);
	return error ? fs_inspectors_fail(job, subject, error) : NULL;
}

/* False if it is not to be passed on. */
static bool take_hit(struct job *job, const struct subject *subject, Fs__Hit *hit)
{
	bool is_echo = fs_families_is_echo(job, subject, hit);
	if (is_echo && *hit->core_file)
		unlink(hit->core_file);
	if (*hit->core_file)
		fs_cores_prune(job->link);
	/* A child may have become another program. */
	if (hit->crash->pid == subject->process->pid ||
	    fs_equal(hit->crash->program, subject->process->program))
		hit->crash->workload = subject->process->workload;
	job->hits += !is_echo;
	return !is_echo;
}

struct fs_error *fs_inspectors_hear(struct job *job, struct subject *subject)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__InspectEvent *event = NULL;
	struct fs_error *error =
		fs_stream_receive(subject->socket, &arena, &fs__inspect_event__descriptor, &event);
	if (error && error->code == FS_GONE) {
		fs_error_free(error);
		error = fs_inspector_lost(subject->inspector);
		forget_inspector(job, subject);
	}
	if (error)
		return fs_inspectors_fail(job, subject, error);
	subject->armed = subject->armed ?: fs_clock_boot();
	if (event->hit && event->hit->crash && !take_hit(job, subject, event->hit))
		return NULL;
	FS_TRY(fs_redact_event(job->redactor, &arena, event));
	if (event->end)
		reap(job, subject, fs_clock_boot() + EXIT_TIME);
	return pass_on(job, subject, event);
}

void fs_inspectors_cancel(struct job *job)
{
	job->cancelled = true;
	FS_MAP_EACH(struct subject, subject, &job->subjects) {
		if (!subject->inspector)
			continue;
		shutdown(subject->socket, SHUT_WR);
		subject->deadline = FS_MIN(subject->deadline, fs_clock_boot() + CANCEL_TIME);
	}
}

void fs_inspectors_stop(struct job *job)
{
	FS_MAP_EACH(struct subject, subject, &job->subjects)
		fs_cleanup_fd(&subject->socket);
	int64_t deadline = fs_clock_boot() + EXIT_TIME;
	FS_MAP_EACH(struct subject, subject, &job->subjects) {
		reap(job, subject, deadline);
		fs_arena_fini(&subject->arena);
	}
	fs_map_fini(&job->subjects);
	fs_map_fini(&job->reporters);
}
