#include "agent/trace/catches.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

#include "agent/capture/queue.h"
#include "agent/trace/hit.h"
#include "agent/trace/regsets.h"

#define STACK_BUDGET (256 * FS_MIB)
#define STACK_BUDGET_LIMITED (16 * FS_MIB)
/* For a hit that waits behind others. */
#define STACK_BUDGET_LEAST (1 * FS_MIB)
#define SURVEY_INTERVAL (50 * FS_MILLISECOND)

enum {
	/* The rest after a survey, in multiples of the time that it took. */
	SURVEY_REST = 100,
	WAKERS_PER_TURN = 64,
};

struct fs_catch {
	int socket; /* for news; -1 once it is over */
	int orders;
	struct fs_entitlement entitlement;
	pid_t first;
	struct fs_catch_wishes wishes;
	struct fs_family family;
	uint32_t hits;
	int64_t next_survey;
	struct fs_catch_news over; /* filled as things happen */
	struct {
		pid_t pid; /* 0 while there is none */
		int64_t expires;
		struct fs_descriptors lent_files;
		fs_pids threads; /* its own, and those of relatives whose hit must wait */
	} pause;
};

struct fs_error *fs_catches_init(struct fs_catches *catches, fs_parking_fn *before_parking, void *context)
{

	*catches = (struct fs_catches){ .before_parking = before_parking,
					.context = context,
					.wakers = epoll_create1(EPOLL_CLOEXEC) };
	return catches->wakers < 0 ? fs_error_os(errno, "create an epoll set") : NULL;
}

static bool tell(const struct fs_catch *catch, const struct fs_catch_news *news,
		 const struct fs_descriptors *files)
{
	return fs_packet_send(catch->socket, news, sizeof *news, files, MSG_DONTWAIT);
}

static bool join_pause(struct fs_catches *catches, struct fs_catch *catch, pid_t tid)
{
	fs_pids *threads = &catch->pause.threads;
	return fs_array_reserve(threads, threads->count + 1) && fs_tracees_pause(&catches->tracees, tid) &&
	       fs_array_push(threads, tid);
}

static void end_pause(struct fs_catches *catches, struct fs_catch *catch)
{
	FS_ARRAY_EACH(tid, &catch->pause.threads)
		fs_tracees_unpause(&catches->tracees, *tid);
	catches->has_unpaused |= catch->pause.threads.count > 0;
	fs_array_fini(&catch->pause.threads);
	/* Their memory counts as ours for as long as anybody holds them. */
	struct fs_descriptors *files = &catch->pause.lent_files;
	for (size_t i = 0; i < files->count; i++)
		catch->family.gaps.hits += ftruncate(files->fds[i], 0) < 0;
	fs_descriptors_close(files);
	catch->pause.pid = 0;
}

static void finish(struct fs_catches *catches, struct fs_catch *catch, enum fs_catch_ending ending)
{
	if (catch->socket < 0)
		return;
	end_pause(catches, catch);
	fs_family_clear(&catch->family);
	catch->over.over.ending = ending;
	catch->over.over.gaps = catch->family.gaps;
	tell(catch, &catch->over, NULL);
	epoll_ctl(catches->wakers, EPOLL_CTL_DEL, catch->orders, NULL);
	fs_cleanup_fd(&catch->orders);
	fs_cleanup_fd(&catch->socket);
}

void fs_catches_end(struct fs_catches *catches, struct fs_catch *catch)
{
	finish(catches, catch, FS_ENDED_BY_RELEASE);
	FS_ARRAY_EACH(entry, &catches->all)
		if (*entry == catch)
			*entry = catches->all.items[--catches->all.count];
	fs_modules_free(catch->family.modules);
	free(catch);
}

void fs_catches_fini(struct fs_catches *catches)
{
	fs_array_fini(&catches->all);
	fs_parking_fini(&catches->parking);
	fs_tracees_fini(&catches->tracees);
	fs_cleanup_fd(&catches->wakers);
}

static int open_line(struct fs_catch *catch, int wakers, struct fs_descriptors *out)
{
	int news[2], orders[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, news) < 0)
		return errno;
	catch->socket = news[0];
	out->fds[out->count++] = news[1];
	if (shutdown(catch->socket, SHUT_RD) < 0 || pipe2(orders, O_CLOEXEC) < 0)
		return errno;
	catch->orders = orders[0];
	out->fds[out->count++] = orders[1];
	struct epoll_event arrival = { .events = EPOLLIN };
	return fcntl(catch->orders, F_SETFL, O_NONBLOCK) < 0 ||
			       epoll_ctl(wakers, EPOLL_CTL_ADD, catch->orders, &arrival) < 0
		       ? errno
		       : 0;
}

static int arm(struct fs_catch *catch)
{
	static const struct fs_strings no_debug_dirs;
	struct fs_family *family = &catch->family;
	if (fs_failed(fs_modules_new(&no_debug_dirs, &family->modules)))
		return ENOMEM;
	fs_modules_set_detail(family->modules, FS_DETAIL_NONE);
	int error = fs_family_found(family, catch->first);
	struct fs_catch_news news = { .kind = FS_CATCH_ARMED,
				      .error = family->breakpoint_error,
				      .armed = { .lends_files = catch->entitlement.is_limited,
						 .has_other_hooks = family->gaps.has_other_hooks } };
	FS_MAP_EACH(const struct fs_relative_thread, thread, &family->threads) {
		news.armed.can_throw |= thread->process->hook != 0;
		news.armed.unbraked_threads +=
			fs_breakpoint_is_set(&thread->breakpoint) && !thread->breakpoint.brake;
	}
	return error ?: tell(catch, &news, NULL) ? 0 : errno;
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
	*catch = (struct fs_catch){ .socket = -1,
				    .orders = -1,
				    .entitlement = *entitlement,
				    .first = pid,
				    .wishes = *wishes,
				    .family = { .wishes = &catch->wishes, .wakers = catches->wakers },
				    .over.kind = FS_CATCH_OVER };
	memset(catch->wishes.types + sizeof wishes->types - 2, 0, 2);
	catch->wishes.pause |= entitlement->is_limited;
	int error = open_line(catch, catches->wakers, out) ?: arm(catch);
	if (error)
		fs_catches_end(catches, catch);
	else
		*ret = catch;
	return error;
}

static bool pass_on_hit(struct fs_catches *catches, struct fs_catch *catch,
			const struct fs_relative_thread *thread, const siginfo_t *signal,
			const struct fs_throw *thrown)
{
	FS_AUTO(hit) struct fs_hit hit = { 0 };
	size_t budget = fs_capture_queue_is_empty(catch->socket) ? STACK_BUDGET : STACK_BUDGET_LEAST;
	bool is_limited = catch->entitlement.is_limited;
	/* Asked once it is held, when it can no longer run a set-uid program. */
	if (fs_failed(fs_hit_take(&hit, thread, signal, thrown, is_limited ? STACK_BUDGET_LIMITED : budget,
				  is_limited)) ||
	    !fs_entitlement_covers(&catch->entitlement, thread->tid))
		return false;
	if (!catch->wishes.pause)
		return tell(catch, &hit.news, &hit.files);
	if (fs_failed(fs_regsets_write(&hit.hold, thread->tid, &hit.files.fds[hit.files.count])))
		return false;
	hit.files.count++;
	if (is_limited)
		catch->pause.lent_files = (struct fs_descriptors){
			{ dup(hit.files.fds[0]), dup(hit.files.fds[hit.files.count - 1]) }, 2
		};
	bool paused = true;
	FS_ARRAY_EACH(held, &hit.hold)
		paused &= join_pause(catches, catch, held->tid);
	catch->pause.pid = thread->process->pid;
	catch->pause.expires = fs_clock_boot() + FS_LEASE_DEFAULT;
	if (paused && tell(catch, &hit.news, &hit.files))
		return true;
	end_pause(catches, catch);
	return false;
}

static void on_hit(struct fs_catches *catches, struct fs_catch *catch,
		   const struct fs_relative_thread *thread, const siginfo_t *signal,
		   const struct fs_throw *thrown)
{
	if (pass_on_hit(catches, catch, thread, signal, thrown))
		catch->hits++;
	else
		catch->family.gaps.hits++;
}

static bool wants_more(const struct fs_catch *catch)
{
	return catch->hits < catch->wishes.count;
}

/* False if a hit has to wait for the end of a pause. */
static bool examine_throws(struct fs_catches *catches, struct fs_catch *catch,
			   struct fs_relative_thread *thread)
{
	for (struct fs_throw thrown; wants_more(catch) && fs_throws_find(&catch->family, thread, &thrown);) {
		if (catch->pause.pid)
			return false;
		fs_breakpoint_drop(&thread->breakpoint);
		on_hit(catches, catch, thread, NULL, &thrown);
	}
	return true;
}

/* Likewise. `signal` is NULL if the thread has stopped for something else. */
static bool examine(struct fs_catches *catches, struct fs_catch *catch, struct fs_relative_thread *thread,
		    const siginfo_t *signal)
{
	if (!examine_throws(catches, catch, thread))
		return false;
	if (!signal || !wants_more(catch) || !fs_hit_is_wished(&catch->family, thread, signal))
		return true;
	if (catch->pause.pid)
		return false;
	on_hit(catches, catch, thread, signal, NULL);
	return true;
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
		(*catch)->over.over.had_forks |= fs_map_count(&(*catch)->family.processes) > 1;
	}
}

bool fs_catches_on_stop(struct fs_catches *catches, pid_t tid, int stop)
{
	int event = stop >> 8;
	note_event(catches, tid, event);
	siginfo_t info;
	bool has_signal = catches->all.count && !event && ptrace(PTRACE_GETSIGINFO, tid, 0, &info) == 0;
	bool is_brake = false;
	FS_ARRAY_EACH(catch, &catches->all) {
		const struct fs_relative_thread *thread = fs_family_thread(&(*catch)->family, tid);
		is_brake |= thread && has_signal && fs_throws_sent(thread, &info);
	}
	FS_ARRAY_EACH(catch, &catches->all) {
		struct fs_relative_thread *thread = fs_family_thread(&(*catch)->family, tid);
		if (!thread || thread->examined_stop == stop)
			continue;
		if (examine(catches, *catch, thread, has_signal && !is_brake ? &info : NULL))
			thread->examined_stop = stop;
		else if (event != PTRACE_EVENT_EXIT)
			join_pause(catches, *catch, tid);
		if (event == PTRACE_EVENT_EXIT)
			fs_throws_disarm(&(*catch)->family, thread);
	}
	if (event != PTRACE_EVENT_EXIT && fs_tracees_is_paused(&catches->tracees, tid))
		return true;
	FS_ARRAY_EACH(catch, &catches->all) {
		struct fs_relative_thread *thread = fs_family_thread(&(*catch)->family, tid);
		if (thread)
			thread->examined_stop = 0;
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
		bool is_first = thread->process->pid == catch->first && !catch->over.over.first_has_ended;
		if (fs_family_drop_thread(&catch->family, thread) && is_first) {
			catch->over.over.first_has_ended = true;
			*(exit->si_code == CLD_EXITED ? &catch->over.over.exit_code
						      : &catch->over.over.fatal_signal) = exit->si_status;
		}
		if (!fs_map_count(&catch->family.threads))
			finish(catches, catch, FS_ENDED_BY_EXIT);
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
			finish(catches, catch, ending);
	}
}

void fs_catches_on_release(struct fs_catches *catches, pid_t pid)
{
	fs_parking_forget(&catches->parking, pid);
	drop_process(catches, pid, FS_ENDED_BY_RELEASE);
}

/* That is the end of the catch. */
static void park(struct fs_catches *catches, struct fs_catch *catch)
{
	pid_t pid = catch->pause.pid;
	FS_AUTO(array) fs_hold hold = { 0 };
	bool parked = pid && fs_map_get(&catch->family.processes, &pid, sizeof pid) &&
		      !fs_failed(fs_hold_stop(pid, &hold));
	if (parked) {
		catches->before_parking(catches->context, &hold);
		parked = fs_parking_park(&catches->parking, pid, &hold);
	}
	fs_family_clear(&catch->family); /* a debugger needs the breakpoints */
	tell(catch, &(struct fs_catch_news){ .kind = FS_CATCH_DONE, .error = parked ? 0 : ESRCH }, NULL);
	finish(catches, catch, FS_ENDED_AS_ASKED);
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
		catch->pause.expires = fs_clock_boot() + FS_MIN(FS_MAX(order.lease, 0), FS_LEASE_MAX);
	} else if (order.verb == FS_CATCH_RESUME) {
		bool lives = fs_map_get(&catch->family.processes, &catch->pause.pid, sizeof(pid_t));
		end_pause(catches, catch);
		tell(catch, &(struct fs_catch_news){ .kind = FS_CATCH_DONE, .error = lives ? 0 : ESRCH },
		     NULL);
	} else if (order.verb == FS_CATCH_HOLD) {
		park(catches, catch);
	} else {
		finish(catches, catch, FS_ENDED_AS_ASKED);
	}
}

static void survey(struct fs_catch *catch)
{
	int64_t start = fs_clock_boot();
	FS_MAP_EACH(struct fs_relative, process, &catch->family.processes)
		fs_throws_survey(&catch->family, process);
	FS_MAP_EACH(struct fs_relative_thread, thread, &catch->family.threads)
		fs_throws_survey_thread(&catch->family, thread);
	fs_modules_sweep(catch->family.modules, start);
	int64_t now = fs_clock_boot();
	catch->next_survey = now + FS_MIN(FS_MAX(SURVEY_INTERVAL, SURVEY_REST * (now - start)), FS_SECOND);
}

/* The samples of a thread that its brake stops are read at that stop. A survey trusts no brake. */
static void read_samples(struct fs_catches *catches, struct fs_catch *catch, bool all)
{
	FS_MAP_EACH(struct fs_relative_thread, thread, &catch->family.threads)
		if (fs_breakpoint_has_sample(&thread->breakpoint) &&
		    (all || !fs_throws_will_stop(&catch->family, thread)))
			examine_throws(catches, catch, thread);
}

static int64_t serve_one(struct fs_catches *catches, struct fs_catch *catch)
{
	obey(catches, catch);
	if (catch->pause.pid && fs_clock_boot() >= catch->pause.expires)
		finish(catches, catch, FS_ENDED_BY_LEASE);
	bool watches_throws = *catch->wishes.types && wants_more(catch);
	bool is_due = watches_throws && fs_clock_boot() >= catch->next_survey;
	if (is_due)
		survey(catch);
	if (watches_throws)
		read_samples(catches, catch, is_due);
	return FS_MIN(watches_throws ? catch->next_survey : FS_NEVER,
		      catch->pause.pid ? catch->pause.expires : FS_NEVER);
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
		int64_t due = (*catch)->socket < 0 ? FS_NEVER : serve_one(catches, *catch);
		next = FS_MIN(next, due);
	}
	int64_t due = fs_parking_collect(&catches->parking, &catches->tracees);
	/* No new signal tells of the stops that a pause has kept. */
	next = catches->has_unpaused ? 0 : FS_MIN(next, due);
	catches->has_unpaused = false;
	return next;
}
