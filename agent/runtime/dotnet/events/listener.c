#include "agent/runtime/dotnet/events/listener.h"

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "agent/runtime/dotnet/events/balance.h"
#include "agent/runtime/dotnet/events/helper.h"
#include "agent/runtime/dotnet/events/rethrows.h"
#include "common/base/file.h"
#include "common/base/helper.h"
#include "common/base/log.h"
#include "common/base/packet.h"
#include "common/base/text.h"

#define RESTART_INTERVAL FS_SECOND
#define RESEND_INTERVAL (10 * FS_MILLISECOND)
/* The helper gives a session 3 s to end. */
#define FINISHING_TIME_MAX (5 * FS_SECOND)
/* The counter goes with the process, so round a gap it is read often. An exit waits 100 ms for a session. */
#define READING_INTERVAL (25 * FS_MILLISECOND)
#define DOUBT_TIME (3 * FS_SECOND)

enum {
	REPORTS_PER_TURN = 16
};

struct fs_subscription {
	struct fs_events_request request;
	bool is_sent; /* the helper has the request as it is now */
	void *process;
	int64_t finish_by;
	struct fs_balance balance;
	struct fs_rethrows rethrows;
	int64_t last_gap, tried_reading;
	bool is_paused;
	char problem[sizeof(struct fs_events_report){ 0 }.problem];
};

struct letter {
	struct fs_events_report report;
	struct fs_descriptors file;
};

struct fs_listener {
	int epoll; /* stays the same from one helper to the next */
	struct fs_helper helper;
	int64_t next_start;
	uint64_t serial;
	struct fs_map subscriptions; /* by serial number */
	/* They wait for the next turn: by then the owner knows of all code that they can refer to. */
	struct letter letters[REPORTS_PER_TURN];
	size_t letter_count;
};

static struct fs_error *open_listener(struct fs_listener **ret)
{
	FS_AUTO(fd) int epoll = epoll_create1(EPOLL_CLOEXEC);
	if (epoll < 0)
		return fs_error_os(errno, "create an epoll set");
	FS_NEED(*ret = calloc(1, sizeof **ret));
	(*ret)->epoll = fs_take_fd(&epoll);
	return NULL;
}

static void remove_subscription(struct fs_listener *listener, struct fs_subscription *subscription)
{
	fs_rethrows_fini(&subscription->rethrows);
	fs_map_remove(&listener->subscriptions, subscription);
}

static void close_listener(struct fs_listener *listener)
{
	FS_MAP_EACH(struct fs_subscription, subscription, &listener->subscriptions)
		remove_subscription(listener, subscription);
	for (size_t i = 0; i < listener->letter_count; i++)
		fs_descriptors_close(&listener->letters[i].file);
	fs_helper_stop(&listener->helper);
	close(listener->epoll);
	free(listener);
}

static int listener_fd(const struct fs_listener *listener)
{
	return listener->epoll;
}

static bool is_idle(const struct fs_listener *listener)
{
	return !fs_map_count(&listener->subscriptions);
}

static struct fs_error *subscribe(struct fs_listener *listener, const struct fs_listened *listened,
				  void *process, struct fs_subscription **ret)
{
	uint64_t serial = ++listener->serial;
	FS_NEED(*ret = fs_map_put(&listener->subscriptions, &serial, sizeof serial, sizeof **ret, NULL));
	(*ret)->request.serial = serial;
	(*ret)->request.peer.pid = listened->pid;
	(*ret)->request.peer.started = listened->started;
	(*ret)->request.keeps_messages = listened->keeps_messages;
	(*ret)->process = process;
	(*ret)->balance = (struct fs_balance){ .has_base = listened->from_its_start, .is_deaf = true };
	(*ret)->last_gap = fs_clock_boot();
	return NULL;
}

static void finish(struct fs_subscription *subscription)
{
	if (subscription->request.finishes)
		return;
	subscription->request.finishes = true;
	subscription->is_sent = false;
	subscription->finish_by = fs_clock_boot() + FINISHING_TIME_MAX;
}

static void reassign(struct fs_subscription *subscription, void *process)
{
	subscription->process = process;
	if (!process)
		finish(subscription);
}

static bool read_counter(struct fs_subscription *subscription, const struct fs_listener_hooks *hooks)
{
	uint32_t counter = 0;
	bool is_read = hooks->count_throws(hooks->context, subscription->process, &counter);
	subscription->tried_reading = fs_clock_boot();
	if (is_read)
		fs_balance_read(&subscription->balance, counter, subscription->tried_reading);
	return is_read;
}

static void tell_gap(struct fs_subscription *subscription, const struct fs_listener_hooks *hooks,
		     uint64_t unsorted, bool maybe_more)
{
	uint64_t count = unsorted + fs_balance_take(&subscription->balance);
	if (count || maybe_more)
		hooks->on_gap(hooks->context, subscription->process, count, maybe_more);
}

static void take_summary(struct fs_subscription *subscription, const struct fs_listener_hooks *hooks,
			 int file)
{
	FS_AUTO(buffer) struct fs_buffer summary = { 0 };
	if (fs_log_failure(FS_LOG_WARNING, "exceptions_failed",
			   fs_file_read_all(file, FS_SUMMARY_SIZE_MAX, &summary)))
		tell_gap(subscription, hooks, 0, true);
	else
		fs_rethrows_sift(&subscription->rethrows, &summary, fs_clock_boot(), hooks,
				 subscription->process);
}

static void take_report(struct fs_subscription *subscription, const struct fs_listener_hooks *hooks,
			const struct fs_events_report *report)
{
	struct fs_balance *balance = &subscription->balance;
	bool is_read = read_counter(subscription, hooks), has_gap = report->had_gap || report->is_deaf;
	fs_balance_report(balance, report);
	subscription->last_gap = has_gap ? fs_clock_boot() : subscription->last_gap;
	subscription->is_paused = report->is_paused;
	bool end_is_lost =
		report->is_last && !is_read && (!report->heard_the_end || fs_balance_is_short(balance));
	tell_gap(subscription, hooks, report->unsorted, end_is_lost || (has_gap && !balance->read));
	if (!report->is_last && !fs_equal(report->problem, subscription->problem)) {
		snprintf(subscription->problem, sizeof subscription->problem, "%s", report->problem);
		hooks->on_problem(hooks->context, subscription->process, subscription->problem);
	}
}

static void end(struct fs_listener *listener, struct fs_subscription *subscription,
		const struct fs_listener_hooks *hooks)
{
	if (subscription->process)
		hooks->on_end(hooks->context, subscription->process);
	remove_subscription(listener, subscription);
}

/* What it had heard and not yet reported is lost, and so is what is thrown until another has started. */
static void lose_helper(struct fs_listener *listener)
{
	fs_helper_stop(&listener->helper);
	FS_MAP_EACH(struct fs_subscription, subscription, &listener->subscriptions) {
		subscription->is_sent = false;
		fs_balance_report(&subscription->balance,
				  &(struct fs_events_report){ .is_deaf = true, .complete = FS_NEVER });
	}
}

static void open_letters(struct fs_listener *listener, const struct fs_listener_hooks *hooks)
{
	for (size_t i = 0; i < listener->letter_count; i++) {
		const struct fs_events_report *report = &listener->letters[i].report;
		FS_AUTO(descriptors) struct fs_descriptors file = listener->letters[i].file;
		struct fs_subscription *subscription =
			fs_map_get(&listener->subscriptions, &report->serial, sizeof report->serial);
		if (subscription && subscription->process && file.count)
			take_summary(subscription, hooks, file.fds[0]);
		if (subscription && subscription->process)
			take_report(subscription, hooks, report);
		if (subscription && report->is_last)
			end(listener, subscription, hooks);
	}
	listener->letter_count = 0;
}

static void receive(struct fs_listener *listener)
{
	while (listener->letter_count < REPORTS_PER_TURN && listener->helper.pid) {
		struct letter *letter = &listener->letters[listener->letter_count];
		letter->file.count = 0;
		enum fs_arrival arrival = fs_packet_receive(listener->helper.socket, &letter->report,
							    sizeof letter->report, &letter->file, 0);
		if (arrival == FS_PEER_GONE && !listener->letter_count) {
			fs_log(FS_LOG_WARNING, "listener_lost",
			       FS_EVENTS_HELPER_NAME " has ended or stalled, and is replaced");
			lose_helper(listener);
		}
		if (arrival != FS_ARRIVED) {
			fs_descriptors_close(&letter->file);
			return;
		}
		listener->letter_count++;
	}
}

static struct fs_error *start_helper(struct fs_listener *listener)
{
	listener->next_start = fs_clock_boot() + RESTART_INTERVAL;
	FS_TRY(fs_helper_start(&(struct fs_helper_setup){ FS_EVENTS_HELPER_NAME, .own_session = true },
			       &listener->helper));
	if (epoll_ctl(listener->epoll, EPOLL_CTL_ADD, listener->helper.socket,
		      &(struct epoll_event){ .events = EPOLLIN }) == 0)
		return NULL;
	struct fs_error *error = fs_error_os(errno, "add to an epoll set");
	fs_helper_stop(&listener->helper);
	return error;
}

/* Returns when to try again. */
static int64_t send_request(struct fs_listener *listener, struct fs_subscription *subscription, int64_t now)
{
	if (subscription->is_sent)
		return FS_NEVER;
	if (!listener->helper.pid && now >= listener->next_start)
		fs_log_failure(FS_LOG_WARNING, "exceptions_failed", start_helper(listener));
	if (!listener->helper.pid)
		return listener->next_start;
	subscription->balance.complete = FS_MIN(subscription->balance.complete, now);
	subscription->is_sent = fs_packet_send(listener->helper.socket, &subscription->request,
					       sizeof subscription->request, NULL, MSG_DONTWAIT);
	return subscription->is_sent ? FS_NEVER : now + RESEND_INTERVAL;
}

/* Returns when the next reading is urgent. */
static int64_t keep_counting(struct fs_subscription *subscription, const struct fs_listener_hooks *hooks,
			     int64_t now)
{
	const struct fs_balance *balance = &subscription->balance;
	bool is_urgent = subscription->is_paused ||
			 ((balance->is_deaf || balance->doubtful) &&
			  now - subscription->last_gap < DOUBT_TIME && !subscription->problem[0]);
	if (!subscription->process || !(is_urgent || balance->is_deaf))
		return FS_NEVER;
	if (now >= subscription->tried_reading + READING_INTERVAL && read_counter(subscription, hooks))
		tell_gap(subscription, hooks, 0, false);
	return is_urgent ? subscription->tried_reading + READING_INTERVAL : FS_NEVER;
}

static int64_t look_after(struct fs_listener *listener, struct fs_subscription *subscription,
			  const struct fs_listener_hooks *hooks, int64_t now)
{
	bool is_overdue = now >= subscription->finish_by && !listener->letter_count;
	if (subscription->request.finishes && (!listener->helper.pid || is_overdue)) {
		if (subscription->process)
			take_report(subscription, hooks,
				    &(struct fs_events_report){
					    .complete = FS_NEVER, .is_deaf = true, .is_last = true });
		end(listener, subscription, hooks);
		return FS_NEVER;
	}
	int64_t next_reading = keep_counting(subscription, hooks, now),
		next_try = send_request(listener, subscription, now);
	return FS_MIN(FS_MIN(next_reading, next_try), subscription->finish_by ?: FS_NEVER);
}

static int64_t turn(struct fs_listener *listener, const struct fs_listener_hooks *hooks)
{
	open_letters(listener, hooks);
	receive(listener);
	int64_t now = fs_clock_boot(), next = listener->letter_count ? now : FS_NEVER;
	FS_MAP_EACH(struct fs_subscription, subscription, &listener->subscriptions) {
		int64_t due = look_after(listener, subscription, hooks, now);
		next = FS_MIN(next, due);
	}
	if (is_idle(listener)) {
		fs_helper_stop(&listener->helper);
		listener->next_start = 0;
	}
	return next;
}

const struct fs_listener_ops fs_dotnet_listener = {
	.helper_name = FS_EVENTS_HELPER_NAME,
	.serve = fs_events_serve,
	.open = open_listener,
	.close = close_listener,
	.fd = listener_fd,
	.turn = turn,
	.subscribe = subscribe,
	.finish = finish,
	.reassign = reassign,
};
