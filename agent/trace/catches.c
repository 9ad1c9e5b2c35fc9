#include "agent/trace/catches.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>

#include "agent/trace/throws.h"

enum {
	WAKERS_PER_TURN = 64
};

struct fs_error *fs_catches_init(struct fs_catches *catches, fs_parking_fn *before_parking, void *context)
{
	*catches = (struct fs_catches){ .before_parking = before_parking,
					.context = context,
					.wakers = epoll_create1(EPOLL_CLOEXEC) };
	return catches->wakers < 0 ? fs_error_os(errno, "create an epoll set") : NULL;
}

void fs_catches_end(struct fs_catches *catches, struct fs_catch *catch)
{
	fs_catch_close(catch, FS_ENDED_BY_RELEASE);
	FS_ARRAY_EACH(entry, &catches->all)
		if (*entry == catch)
			*entry = catches->all.items[--catches->all.count];

	free(catch);
}

void fs_catches_fini(struct fs_catches *catches)
{
	fs_array_fini(&catches->all);
	fs_parking_fini(&catches->parking);
	fs_tracees_fini(&catches->tracees);
	fs_cleanup_fd(&catches->wakers);
}

int fs_catches_begin(struct fs_catches *catches, pid_t pid, const struct fs_catch_wishes *wishes,
		     const struct fs_entitlement *entitlement, struct fs_catch **ret,
		     struct fs_descriptors *out)
{
	struct fs_catch *catch = malloc(sizeof *catch);
	if (!catch || !fs_array_push(&catches->all, catch)) {
		free(catch);
		return ENOMEM;
	}
	*catch = (struct fs_catch){ .first = pid,
				    .wishes = *wishes,
				    .entitlement = *entitlement,
				    .tracees = &catches->tracees,
				    .family.wakers = catches->wakers };
	int error = fs_catch_open(catch, out);
	if (error)
		fs_catches_end(catches, catch);
	else
		*ret = catch;
	return error;
}

static void note_birth(struct fs_catches *catches, pid_t tid, pid_t creator)
{
	if (fs_tracees_add(&catches->tracees, tid) || creator)
		FS_ARRAY_EACH(catch, &catches->all)
			fs_family_on_birth(&(*catch)->family, tid, creator);
}

/* A new thread and its creator stop in either order. */
static void note_event(struct fs_catches *catches, pid_t tid, int event)
{
	unsigned long child = 0;
	note_birth(catches, tid, 0);
	if ((event == PTRACE_EVENT_CLONE || event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK) &&
	    ptrace(PTRACE_GETEVENTMSG, tid, 0, &child) == 0)
		note_birth(catches, (pid_t)child, tid);
	FS_ARRAY_EACH(catch, &catches->all) {
		if (event == PTRACE_EVENT_EXEC)
			fs_family_on_exec(&(*catch)->family, tid);
		(*catch)->last_news.over.had_forks |= fs_map_count(&(*catch)->family.processes) > 1;
	}
}

bool fs_catches_on_stop(struct fs_catches *catches, pid_t tid, int stop, bool is_brake)
{
	int event = stop >> 8;
	note_event(catches, tid, event);
	siginfo_t info;
	bool has_signal = catches->all.count && !event && ptrace(PTRACE_GETSIGINFO, tid, 0, &info) == 0;
	FS_ARRAY_EACH(catch, &catches->all) {
		struct fs_relative_thread *thread = fs_family_thread(&(*catch)->family, tid);
		is_brake |= thread && has_signal && fs_throws_claim_signal(thread, &info);
	}
	FS_ARRAY_EACH(catch, &catches->all) {
		struct fs_relative_thread *thread = fs_family_thread(&(*catch)->family, tid);
		if (!thread || thread->examined_stop == stop)
			continue;
		if (fs_catch_examine(*catch, thread, has_signal && !is_brake ? &info : NULL))
			thread->examined_stop = stop;
		else
			fs_pause_join(&(*catch)->pause, &catches->tracees, tid);
	}
	if (fs_tracees_is_paused(&catches->tracees, tid, stop))
		return true;
	FS_ARRAY_EACH(catch, &catches->all) {
		struct fs_relative_thread *thread = fs_family_thread(&(*catch)->family, tid);
		if (thread)
			thread->examined_stop = 0;
		if (thread && event == PTRACE_EVENT_EXIT)
			fs_throws_disarm(&(*catch)->family, thread);
	}
	if (is_brake)
		fs_hold_resume(tid, 0);
	return is_brake;
}

void fs_catches_on_exit(struct fs_catches *catches, const siginfo_t *exit)
{
	fs_tracees_forget(&catches->tracees, exit->si_pid);
	FS_ARRAY_EACH(entry, &catches->all) {
		struct fs_catch *catch = *entry;
		struct fs_relative_thread *thread = fs_family_thread(&catch->family, exit->si_pid);
		if (!thread)
			continue;
		bool is_first =
			thread->process->pid == catch->first && !catch->last_news.over.first_has_ended;
		if (fs_family_drop_thread(&catch->family, thread) && is_first) {
			catch->last_news.over.first_has_ended = true;
			catch->last_news.over.exit_code = exit->si_code == CLD_EXITED ? exit->si_status : 0;
			catch->last_news.over.fatal_signal =
				exit->si_code == CLD_EXITED ? 0 : exit->si_status;
		}
		if (!fs_map_count(&catch->family.threads))
			fs_catch_close(catch, FS_ENDED_BY_EXIT);
	}
}

static void drop_process(struct fs_catches *catches, pid_t pid, enum fs_catch_ending ending)
{
	FS_AUTO(array) fs_pids threads = { 0 };
	fs_error_free(fs_proc_list(pid, &threads));
	FS_ARRAY_EACH(tid, &threads)
		fs_tracees_forget(&catches->tracees, *tid);
	FS_ARRAY_EACH(entry, &catches->all) {
		struct fs_catch *catch = *entry;
		if (fs_family_drop_process(&catch->family, pid) &&
		    (catch->pause.pid == pid || !fs_map_count(&catch->family.threads)))
			fs_catch_close(catch, ending);
	}
}

void fs_catches_on_release(struct fs_catches *catches, pid_t pid)
{
	fs_parking_forget(&catches->parking, pid);
	drop_process(catches, pid, FS_ENDED_BY_RELEASE);
}

static bool has_paused_process(const struct fs_catch *catch)
{
	return fs_map_get(&catch->family.processes, &catch->pause.pid, sizeof(pid_t));
}

/* That is the end of the catch. */
static void park(struct fs_catches *catches, struct fs_catch *catch)
{
	pid_t pid = catch->pause.pid;
	FS_AUTO(array) fs_hold hold = { 0 };
	bool parked = has_paused_process(catch) && !fs_failed(fs_hold_stop(pid, &hold));
	if (parked) {
		catches->before_parking(catches->context, &hold);
		parked = fs_parking_park(&catches->parking, pid, &hold);
	}
	fs_family_clear(&catch->family); /* a debugger needs the breakpoints */
	fs_catch_end_pause(catch, parked ? 0 : ESRCH);
	fs_catch_close(catch, FS_ENDED_AS_ASKED);
	if (parked)
		drop_process(catches, pid, FS_ENDED_BY_HOLD);
}

static void obey(struct fs_catches *catches, struct fs_catch *catch)
{
	struct fs_catch_order order;
	ssize_t size = read(catch->orders, &order, sizeof order);
	if (size < 0 && errno == EAGAIN)
		return;
	order.verb = size == sizeof order ? order.verb : FS_CATCH_FINISH;
	if (order.verb == FS_CATCH_RENEW) {
		fs_pause_renew(&catch->pause, order.lease);
	} else if (order.verb == FS_CATCH_RESUME) {
		fs_catch_end_pause(catch, has_paused_process(catch) ? 0 : ESRCH);
	} else if (order.verb == FS_CATCH_HOLD) {
		park(catches, catch);
	} else {
		fs_catch_close(catch, FS_ENDED_AS_ASKED);
	}
}

static int64_t serve_one(struct fs_catches *catches, struct fs_catch *catch)
{
	obey(catches, catch);
	if (fs_clock_boot() >= fs_pause_deadline(&catch->pause))
		fs_catch_close(catch, FS_ENDED_BY_LEASE);
	int64_t due = fs_catch_watch_throws(catch);
	return FS_MIN(due, fs_pause_deadline(&catch->pause));
}

int64_t fs_catches_serve(struct fs_catches *catches)
{
	/* Only to empty it. Polling the set uses up a breakpoint's readiness, so the rings themselves are
	 * looked at. */
	struct epoll_event woken[WAKERS_PER_TURN];
	if (catches->all.count)
		epoll_wait(catches->wakers, woken, FS_COUNT(woken), 0);
	int64_t next = FS_NEVER;
	FS_ARRAY_EACH(catch, &catches->all) {
		int64_t due = (*catch)->news < 0 ? FS_NEVER : serve_one(catches, *catch);
		next = FS_MIN(next, due);
	}
	int64_t due = fs_parking_collect(&catches->parking, &catches->tracees);
	/* No new signal tells of the stops that a pause has kept. */
	next = catches->tracees.has_unpaused ? 0 : FS_MIN(next, due);
	catches->tracees.has_unpaused = false;
	return next;
}
