#include "agent/trace/catch.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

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
	HITS_PER_TURN = 64,
	/* As the kernel counts them: some 100 hits, with room left for the last news. */
	UNREAD_BYTES_MAX = 100000,
};

static bool tell(const struct fs_catch *catch, const struct fs_catch_news *news,
		 const struct fs_descriptors *files)
{
	return fs_packet_send(catch->news, news, sizeof *news, files, MSG_DONTWAIT);
}

static int open_line(struct fs_catch *catch, struct fs_descriptors *out)
{
	int news[2], orders[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, news) < 0)
		return errno;
	catch->news = news[0];
	out->fds[out->count++] = news[1];
	if (shutdown(catch->news, SHUT_RD) < 0 || pipe2(orders, O_CLOEXEC) < 0)
		return errno;
	catch->orders = orders[0];
	out->fds[out->count++] = orders[1];
	struct epoll_event arrival = { .events = EPOLLIN };
	if (fcntl(catch->orders, F_SETFL, O_NONBLOCK) < 0 ||
	    epoll_ctl(catch->family.wakers, EPOLL_CTL_ADD, catch->orders, &arrival) < 0)
		return errno;
	return 0;
}

static int tell_armed(const struct fs_catch *catch)
{
	const struct fs_family *family = &catch->family;
	struct fs_catch_news news = { .kind = FS_CATCH_ARMED,
				      .error = family->breakpoint_error,
				      .armed = { .lends_files = catch->entitlement.is_limited,
						 .has_other_hooks = family->gaps.has_other_hooks } };
	FS_MAP_EACH(const struct fs_relative_thread, thread, &family->threads) {
		news.armed.can_throw |= thread->process->hook.address != 0;
		news.armed.unbraked_threads +=
			fs_breakpoint_is_set(&thread->breakpoint) && !thread->breakpoint.brake;
	}
	return tell(catch, &news, NULL) ? 0 : errno;
}

int fs_catch_open(struct fs_catch *catch, struct fs_descriptors *out)
{
	static const struct fs_strings no_debug_dirs;
	struct fs_family *family = &catch->family;
	catch->news = catch->orders = catch->lent_files[0] = catch->lent_files[1] = -1;
	catch->last_news.kind = FS_CATCH_OVER;
	memset(catch->wishes.types + sizeof catch->wishes.types - 2, 0, 2);
	catch->wishes.pause |= catch->entitlement.is_limited;
	family->wishes = &catch->wishes;
	if (fs_failed(fs_modules_new(&no_debug_dirs, &family->modules)))
		return ENOMEM;
	fs_modules_set_detail(family->modules, FS_DETAIL_NONE);
	return open_line(catch, out) ?: fs_family_found(family, catch->first) ?: tell_armed(catch);
}

static void end_pause(struct fs_catch *catch)
{
	fs_pause_end(&catch->pause, catch->tracees);
	/* Their memory counts as ours for as long as anybody holds them. */
	for (int *fd = catch->lent_files; fd < catch->lent_files + FS_COUNT(catch->lent_files); fd++) {
		if (*fd >= 0 && ftruncate(*fd, 0) < 0)
			catch->wishes.count = 0;
		fs_cleanup_fd(fd);
	}
}

void fs_catch_end_pause(struct fs_catch *catch, int error)
{
	end_pause(catch);
	tell(catch, &(struct fs_catch_news){ .kind = FS_CATCH_DONE, .error = error }, NULL);
}

void fs_catch_close(struct fs_catch *catch, enum fs_catch_ending ending)
{
	end_pause(catch);
	fs_family_clear(&catch->family);
	fs_modules_free(fs_take(catch->family.modules));
	if (catch->news < 0)
		return;
	catch->last_news.over.ending = ending;
	catch->last_news.over.gaps = catch->family.gaps;
	tell(catch, &catch->last_news, NULL);
	fs_cleanup_fd(&catch->orders);
	fs_cleanup_fd(&catch->news);
}

static bool tell_and_pause(struct fs_catch *catch, const struct fs_relative_thread *thread,
			   struct fs_hit *hit)
{
	struct fs_descriptors *files = &hit->files;
	if (fs_failed(fs_regsets_write(&hit->hold, thread->tid, &files->fds[files->count])))
		return false;
	files->count++;
	bool ready = fs_pause_begin(&catch->pause, catch->tracees, thread->process->pid, &hit->hold);
	if (catch->entitlement.is_limited)
		ready &= (catch->lent_files[0] = dup(files->fds[0])) >= 0 &&
			 (catch->lent_files[1] = dup(files->fds[files->count - 1])) >= 0;
	if (ready && tell(catch, &hit->news, files))
		return true;
	end_pause(catch);
	return false;
}

static bool tell_hit(struct fs_catch *catch, const struct fs_relative_thread *thread, const siginfo_t *signal,
		     const struct fs_throw *thrown)
{
	int unread = 0;
	if (ioctl(catch->news, SIOCOUTQ, &unread) < 0 || unread > UNREAD_BYTES_MAX)
		return false;
	bool is_limited = catch->entitlement.is_limited;
	size_t budget = is_limited ? STACK_BUDGET_LIMITED : unread ? STACK_BUDGET_LEAST : STACK_BUDGET;
	FS_AUTO(hit) struct fs_hit hit = { 0 };
	/* The entitlement is checked once it is held, when it can no longer run a set-uid program. */
	if (fs_failed(fs_hit_take(&hit, thread, signal, thrown, budget, is_limited)) ||
	    !fs_entitlement_covers(&catch->entitlement, thread->tid))
		return false;
	return catch->wishes.pause ? tell_and_pause(catch, thread, &hit) : tell(catch, &hit.news, &hit.files);
}

static void on_hit(struct fs_catch *catch, const struct fs_relative_thread *thread, const siginfo_t *signal,
		   const struct fs_throw *thrown)
{
	if (tell_hit(catch, thread, signal, thrown))
		catch->hits++;
	else
		catch->family.gaps.hits++;
}

static bool wants_more(const struct fs_catch *catch)
{
	return catch->hits < catch->wishes.count;
}

bool fs_catch_examine(struct fs_catch *catch, struct fs_relative_thread *thread, const siginfo_t *signal)
{
	struct fs_throw thrown;
	/* A thread that is not stopped may throw as fast as we read. */
	for (int i = 0;
	     i < HITS_PER_TURN && wants_more(catch) && fs_throws_find(&catch->family, thread, &thrown); i++) {
		if (catch->pause.pid)
			return false;
		fs_breakpoint_drop(&thread->breakpoint);
		on_hit(catch, thread, NULL, &thrown);
	}
	if (!signal || !wants_more(catch) || !fs_hit_is_wished(&catch->family, thread, signal))
		return true;
	if (catch->pause.pid)
		return false;
	on_hit(catch, thread, signal, NULL);
	return true;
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

int64_t fs_catch_watch_throws(struct fs_catch *catch)
{
	if (catch->news < 0 || !*catch->wishes.types || !wants_more(catch))
		return FS_NEVER;
	if (fs_clock_boot() >= catch->next_survey)
		survey(catch);
	/* The samples of a thread that its brake stops are read at that stop. */
	int64_t due = catch->next_survey;
	FS_MAP_EACH(struct fs_relative_thread, thread, &catch->family.threads) {
		if (!fs_breakpoint_has_sample(&thread->breakpoint))
			continue;
		if (!fs_throws_will_stop(&catch->family, thread))
			fs_catch_examine(catch, thread, NULL);
		else
			due = FS_MIN(due, fs_clock_boot() + FS_BRAKE_TRUST);
	}
	return due;
}
