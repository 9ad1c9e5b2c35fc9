#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "agent/relay/internal.h"
#include "common/base/text.h"
#include "proto/rpc/wire.h"

#define ROSTER_INTERVAL (100 * FS_MILLISECOND)
/* A catch that waits for days on every host is to cost no second connection. */
#define IDLE_TIME (3 * FS_SECOND)

enum {
	SNAPSHOTS_AT_ONCE = 2
};

enum directive fs_job_directive(const struct job *job)
{
	FS_LOCK(&job->link->mutex);
	return job->directive;
}

static struct fs_error *send_list(struct job *job, Fs__ProcessList *list)
{
	Fs__RelayEvent event = FS__RELAY_EVENT__INIT;
	event.list = list;
	return fs_outbox_add(job, &event);
}

/* Each process is taken on once. One that has gone from the list is forgotten. */
static struct fs_error *take_on(struct job *job, const Fs__ProcessList *list)
{
	for (size_t i = 0; i < list->n_processes; i++) {
		struct subject_key key = { list->processes[i]->pid, list->processes[i]->started_ns };
		bool added = false;
		struct subject *subject =
			fs_map_put(&job->subjects, &key, sizeof key, sizeof *subject, &added);
		FS_NEED(subject);
		subject->listed = true;
		subject->socket = added ? -1 : subject->socket;
		if (added)
			FS_TRY(fs_message_dup(&subject->arena, &list->processes[i]->base, &subject->process));
	}
	FS_MAP_EACH(struct subject, subject, &job->subjects) {
		bool is_over = !subject->listed && !subject->inspector;
		subject->listed = false;
		if (is_over) {
			fs_arena_fini(&subject->arena);
			fs_map_remove(&job->subjects, subject);
		}
	}
	return NULL;
}

static bool follows(const Fs__Order *order)
{
	return order->inspect && order->inspect->sample && order->inspect->sample->follow && !order->locate;
}

static struct fs_error *refresh(struct job *job)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__ProcessList *list = NULL;
	/* The agent is stopping, and will say so; or it is short of memory, which may pass. */
	if (fs_failed(fs_roster_fetch(job, &arena, &list)))
		return NULL;
	if (follows(job->order))
		return fs_roster_publish(job, list);
	fs_roster_filter(list, job->order);
	return take_on(job, list);
}

static struct fs_error *tend_subjects(struct job *job, bool *ret_any_waits)
{
	unsigned at_once = job->order->inspect->threads ? SNAPSHOTS_AT_ONCE : UINT32_MAX;
	*ret_any_waits = false;
	FS_MAP_EACH(struct subject, subject, &job->subjects) {
		subject->begun |= job->cancelled;
		if (!subject->begun && fs_order_is_standing(job->order))
			FS_TRY(fs_families_adopt(job, subject));
		if (!subject->begun && job->running < at_once)
			FS_TRY(fs_inspectors_start(job, subject));
		if (subject->inspector && fs_clock_boot() > subject->deadline)
			FS_TRY(fs_inspectors_fail(
				job, subject,
				fs_error_new(FS_TIMEOUT, "the inspector did not finish, and was ended")));
		*ret_any_waits |= !subject->begun;
	}
	return NULL;
}

/* Takes what the inspectors have to say, up to a piece's worth. The outbox is so bounded, and they wait. */
static struct fs_error *listen_until(struct job *job, int64_t deadline)
{
	struct pollfd fds[INSPECTORS_MAX + 1];
	struct subject *subjects[INSPECTORS_MAX];
	for (bool heard = true; heard && job->outbox.size < FS_PIECE_MAX; deadline = 0) {
		size_t count = 0;
		FS_MAP_EACH(struct subject, subject, &job->subjects) {
			if (!subject->inspector)
				continue;
			subjects[count] = subject;
			fds[count++] = (struct pollfd){ .fd = subject->socket, .events = POLLIN };
		}
		fds[count] = (struct pollfd){ .fd = job->wake, .events = POLLIN };
		if (poll(fds, count + 1, fs_poll_timeout(deadline)) < 0 && errno != EINTR)
			return fs_error_os(errno, "wait for the inspectors");
		heard = false;
		for (size_t i = 0; i < count && job->outbox.size < FS_PIECE_MAX; i++) {
			heard |= fds[i].revents != 0;
			if (fds[i].revents)
				FS_TRY(fs_inspectors_hear(job, subjects[i]));
		}
	}
	eventfd_read(job->wake, &(eventfd_t){ 0 });
	return NULL;
}

static struct fs_error *supervise(struct job *job)
{
	const Fs__Order *order = job->order;
	bool standing = fs_order_is_standing(order), stopped = false, any_waits = false;
	for (int64_t next_roster = fs_clock_boot() + ROSTER_INTERVAL;;) {
		enum directive directive = fs_job_directive(job);
		if (directive == ABANDON)
			return NULL;
		if (!job->cancelled &&
		    (directive != GO_ON || (standing && job->hits >= order->inspect->catch_->count))) {
			stopped = directive == STOP;
			fs_inspectors_cancel(job);
		}
		bool needs_roster = (standing || follows(order)) && !job->cancelled;
		if (needs_roster && fs_clock_boot() >= next_roster) {
			FS_TRY(refresh(job));
			next_roster = fs_clock_boot() + ROSTER_INTERVAL;
		}
		FS_TRY(tend_subjects(job, &any_waits));
		if (!job->running && !any_waits && (job->cancelled || !standing))
			return stopped ? fs_error_new(FS_UNAVAILABLE,
						      "the agent has stopped, or allows inspection no more")
				       : NULL;
		FS_TRY(fs_outbox_flush(job, NULL));
		if (fs_clock_boot() - job->last_post > IDLE_TIME)
			fs_outbox_disconnect(job);
		FS_TRY(listen_until(job, needs_roster ? next_roster : fs_clock_boot() + FS_SECOND));
	}
}

static struct fs_error *carry_out(struct job *job)
{
	const Fs__Order *order = job->order;
	FS_TRY(fs_order_check(order));
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__ProcessList *list = NULL;
	FS_TRY(fs_roster_fetch(job, &arena, &list));
	if (follows(order))
		FS_TRY(fs_roster_publish(job, list));
	fs_roster_filter(list, order);
	if (!order->inspect)
		fs_roster_measure(list);
	if (!order->inspect || order->locate)
		return send_list(job, list);
	FS_TRY(*order->service ? send_list(job, list)
			       : fs_order_require_one(order, job->link->host.name, list->processes,
						      list->n_processes));
	FS_TRY(take_on(job, list));
	fs_arena_fini(&arena);
	return supervise(job);
}

static enum fs_log_level log_level(struct fs_link *link)
{
	FS_LOCK(&link->mutex);
	return link->log_level;
}

static void log_order(struct job *job)
{
	const Fs__Order *order = job->order;
	const char *target = *order->service ? order->service : fs_order_target(&job->arena, order) ?: "";
	fs_log(log_level(job->link), "inspection_asked", "%s: %s%s%s%s%s, by %s with the token %s", order->id,
	       order->locate ? "find the target of " : "", fs_order_what(&job->arena, order) ?: "",
	       *order->service ? " --service" : "", *target ? " " : "", target, order->user,
	       order->token_name);
}

/* Consumes `error`. */
static void conclude(struct job *job, struct fs_error *error)
{
	char text[FS_ERROR_TEXT_MAX];
	if (error) {
		job->end.code = fs_status_of_code(error->code);
		job->end.message =
			fs_text_clean(&job->arena, fs_error_format(error, text), FS_STRING_MAX) ?: "";
	}
	fs_error_free(error);
	FS_AUTO(error) struct fs_error *undelivered = fs_outbox_flush(job, &job->end);
	const char *outcome = undelivered ? "abandoned" : job->end.code ? "failed" : "done";
	const char *reason = undelivered ? fs_error_format(undelivered, text) : job->end.message;
	fs_log(log_level(job->link), "inspection_ended", "%s: %s%s%s", job->order->id, outcome,
	       *reason ? ": " : "", reason);
}

void *fs_job_run(void *context)
{
	struct job *job = context;
	job->end = (Fs__InspectEnd)FS__INSPECT_END__INIT;
	job->roster = -1;
	log_order(job);
	struct fs_error *error = carry_out(job);
	fs_inspectors_stop(job);
	conclude(job, error);
	fs_outbox_disconnect(job);
	fs_cleanup_fd(&job->roster);
	fs_array_fini(&job->pids);
	FS_LOCK(&job->link->mutex);
	job->done = true;
	pthread_cond_broadcast(&job->link->changed);
	return NULL;
}
