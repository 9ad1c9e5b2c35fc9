#include "agent/filing/reporting.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/socket.h>

#include "agent/filing/filer.h"
#include "agent/filing/handover.h"
#include "agent/filing/reporter.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/helper.h"
#include "common/base/log.h"
#include "proto/message.h"

/* Also how late a storm's counts are. */
#define COLLECTING_INTERVAL FS_SECOND
#define RESTART_INTERVAL (250 * FS_MILLISECOND)

enum {
	ATTEMPTS_MAX = 3, /* at one capture */
	HANDOVERS_PER_TURN = 64,
	LEDGER_TRIES = 100,
};

struct fs_reporting {
	struct fs_uplink *uplink;
	int state, epoll, listener;
	struct fs_buffer settings; /* packed */
	struct fs_capture_queue queue;
	struct fs_helper reporter;
	bool reporter_is_done;
	unsigned failures; /* of reporters, since one last filed a capture */
	int64_t next_collecting, next_start;
	uint64_t count;
};

static int open_folder(int state, const char *name)
{
	return openat(state, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static void collect_inbox(int state, struct fs_uplink *uplink)
{
	FS_AUTO(fd) int inbox = open_folder(state, FS_INBOX_DIR);
	if (inbox >= 0)
		fs_uplink_adopt(uplink, inbox);
}

/* A filer holds the ledger only for a moment. */
static void collect_storms(int state, struct fs_uplink *uplink, int tries)
{
	FS_AUTO(fd) int ledger = open_folder(state, FS_STORMS_DIR);
	while (ledger >= 0 && !fs_storms_collect(ledger, uplink) && --tries)
		usleep(1000);
}

static struct fs_error *wake_on(const struct fs_reporting *reporting, int fd, uint32_t events)
{
	return epoll_ctl(reporting->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = events }) < 0
		       ? fs_error_os(errno, "add to an epoll set")
		       : NULL;
}

static struct fs_error *start_reporter(struct fs_reporting *reporting)
{
	struct fs_helper_setup setup = { FS_REPORTER_NAME, .own_session = true, .logs = true,
					 .shared = &reporting->queue.head };
	FS_AUTO(descriptors) struct fs_descriptors settings = { 0 };
	FS_TRY(fs_buffer_check(&reporting->settings));
	FS_TRY(fs_file_in_memory(reporting->settings.data, reporting->settings.size, &settings.fds[0]));
	settings.count = 1;
	FS_TRY(fs_helper_start(&setup, &reporting->reporter));
	reporting->reporter_is_done = false;
	struct fs_reporter_orders orders = { .cautious = reporting->failures > 0 };
	fs_packet_send(reporting->reporter.socket, &orders, sizeof orders, &settings, 0);
	return wake_on(reporting, reporting->reporter.socket, EPOLLIN);
}

static void count_lost(const struct fs_reporting *reporting)
{
	fs_uplink_count_dropped(reporting->uplink, &(struct fs_tally){ .crashes = 1 });
}

static void on_reporter_gone(struct fs_reporting *reporting)
{
	fs_helper_stop(&reporting->reporter);
	if (reporting->reporter_is_done || fs_capture_queue_is_empty(reporting->queue.tail))
		return;
	if (++reporting->failures < ATTEMPTS_MAX) {
		fs_log(FS_LOG_WARNING, "reporter_ended",
		       "the reporter died or stalled; another takes over, and reads no debug information for "
		       "its first crash");
		return;
	}
	fs_log(FS_LOG_ERROR, "crash_lost", "%d reporters have died over one crash", ATTEMPTS_MAX);
	fs_capture_queue_drop(reporting->queue.head);
	count_lost(reporting);
	reporting->failures = 0;
}

static struct fs_error *submit_unsaved(const struct fs_reporting *reporting, int fd)
{
	FS_AUTO(buffer) struct fs_buffer content = { 0 };
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__Batch *batch = NULL;
	FS_TRY(fs_file_read_all(fd, FS_SPOOL_FILE_MAX, &content));
	FS_TRY(fs_spool_file_decode(&arena, content.data, content.size, &batch));
	fs_uplink_submit(reporting->uplink, batch);
	return NULL;
}

/* True if it had news. */
static bool hear_reporter(struct fs_reporting *reporting, const struct fs_reporting_hooks *hooks)
{
	bool had_news = false;
	while (reporting->reporter.pid) {
		struct fs_reporter_message message;
		FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
		enum fs_arrival arrival =
			fs_packet_receive(reporting->reporter.socket, &message, sizeof message, &files, 0);
		if (arrival == FS_NOTHING_YET)
			break;
		had_news = true;
		if (arrival == FS_PEER_GONE) {
			on_reporter_gone(reporting);
			break;
		}
		enum fs_reporter_news news = message.news;
		if (message.reported.id)
			hooks->on_report(hooks->context, &message.reported, message.out_of_memory);
		reporting->failures = 0;
		reporting->reporter_is_done = news == FS_REPORTER_DONE;
		reporting->count += news != FS_REPORTER_DONE;
		if (news == FS_REPORTER_LOST ||
		    (news == FS_REPORTER_UNSAVED &&
		     fs_log_failure(FS_LOG_ERROR, "crash_lost",
				    submit_unsaved(reporting, files.count ? files.fds[0] : -1))))
			count_lost(reporting);
	}
	return had_news;
}

static void keep_reporter(struct fs_reporting *reporting)
{
	if (reporting->reporter.pid || fs_capture_queue_is_empty(reporting->queue.tail) ||
	    fs_clock_boot() < reporting->next_start)
		return;
	if (fs_log_failure(FS_LOG_ERROR, "reporter_failed", start_reporter(reporting))) {
		fs_helper_stop(&reporting->reporter);
		reporting->next_start = fs_clock_boot() + RESTART_INTERVAL;
	}
}

/* A handler whose capture finds no room sees its connection close, and files the crash itself. */
static void take_handovers(const struct fs_reporting *reporting, const struct fs_reporting_hooks *hooks)
{
	enum fs_arrival arrival = FS_ARRIVED;
	for (int i = 0; i < HANDOVERS_PER_TURN && arrival != FS_NOTHING_YET; i++) {
		struct fs_capture_label label;
		FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
		arrival = fs_handover_accept(reporting->listener, &label, &files);
		if (arrival != FS_ARRIVED)
			continue;
		label.selected = hooks->is_watched(hooks->context, label.pid);
		fs_capture_queue_put(reporting->queue.tail, &label, &files);
	}
}

void fs_reporting_turn(struct fs_reporting *reporting, const struct fs_reporting_hooks *hooks)
{
	struct epoll_event events[3];
	bool woken = epoll_wait(reporting->epoll, events, FS_COUNT(events), 0) > 0;
	bool is_due = fs_clock_boot() >= reporting->next_collecting;
	if (!woken && !is_due)
		return;
	if (woken)
		take_handovers(reporting, hooks);
	if (hear_reporter(reporting, hooks) || is_due)
		collect_inbox(reporting->state, reporting->uplink);
	keep_reporter(reporting);
	if (!is_due)
		return;
	reporting->next_collecting = fs_clock_boot() + COLLECTING_INTERVAL;
	/* While the aggregator is away, the counts grow in the ledger and push nothing off the spool. */
	if (!fs_uplink_has_crashes(reporting->uplink))
		collect_storms(reporting->state, reporting->uplink, 1);
}

void fs_reporting_configure(struct fs_reporting *reporting, const Fs__FilingSettings *settings)
{
	fs_buffer_fini(&reporting->settings);
	struct fs_error *error = fs_message_pack(&settings->base, &reporting->settings);
	fs_log_failure(FS_LOG_WARNING, "filing_failed",
		       error
			       ?: fs_file_replace(reporting->state, FS_FILING_SETTINGS_FILE,
						  reporting->settings.data, reporting->settings.size, false));
	if (reporting->reporter.pid)
		shutdown(reporting->reporter.socket, SHUT_WR);
}

static void release(struct fs_reporting *reporting)
{
	fs_capture_queue_close(&reporting->queue);
	fs_cleanup_fd(&reporting->epoll);
	fs_cleanup_fd(&reporting->state);
	fs_buffer_fini(&reporting->settings);
	free(reporting);
}

static struct fs_error *start(struct fs_reporting *reporting, const char *state_dir)
{
	FS_TRY(fs_dir_open(state_dir, &reporting->state));
	FS_TRY(fs_capture_queue_open(&reporting->queue));
	/* By the edge, as the queue stays readable while the reporter works. */
	return wake_on(reporting, reporting->queue.head, EPOLLIN | EPOLLET);
}

/* If this fails, each handler files its crash itself. */
void fs_reporting_expect_handlers(struct fs_reporting *reporting, bool expects)
{
	if (expects && reporting->listener >= 0)
		return;
	if (expects)
		reporting->listener = fs_handover_listen(reporting->state);
	if (!expects || fs_failed(wake_on(reporting, reporting->listener, EPOLLIN)))
		fs_handover_stop_listening(reporting->state, &reporting->listener);
}

struct fs_error *fs_reporting_open(const Fs__FilingSettings *settings, struct fs_uplink *uplink,
				   struct fs_reporting **ret)
{
	struct fs_reporting *reporting = malloc(sizeof *reporting);
	FS_NEED(reporting);
	*reporting = (struct fs_reporting){ .uplink = uplink,
					    .state = -1,
					    .epoll = epoll_create1(EPOLL_CLOEXEC),
					    .listener = -1,
					    .queue = { -1, -1 } };
	struct fs_error *error = start(reporting, settings->state_dir);
	if (error) {
		release(reporting);
		return error;
	}
	fs_reporting_configure(reporting, settings);
	*ret = reporting;
	return NULL;
}

uint64_t fs_reporting_close(struct fs_reporting *reporting, const struct fs_reporting_hooks *hooks,
			    int64_t deadline)
{
	fs_reporting_expect_handlers(reporting, false);
	for (keep_reporter(reporting); reporting->reporter.pid; keep_reporter(reporting)) {
		shutdown(reporting->reporter.socket, SHUT_WR);
		if (!fs_packet_await(reporting->reporter.socket, deadline))
			break;
		hear_reporter(reporting, hooks);
		collect_inbox(reporting->state, reporting->uplink);
	}
	if (reporting->reporter.pid) {
		fs_log(FS_LOG_WARNING, "left_on_spool",
		       "crashes are still being filed; fix: send them with --drain");
		close(reporting->reporter.socket);
	}
	collect_inbox(reporting->state, reporting->uplink);
	collect_storms(reporting->state, reporting->uplink, LEDGER_TRIES);
	uint64_t count = reporting->count;
	release(reporting);
	return count;
}

int fs_reporting_queue(const struct fs_reporting *reporting)
{
	return reporting->queue.tail;
}

int fs_reporting_fd(const struct fs_reporting *reporting)
{
	return reporting->epoll;
}

void fs_reporting_drain(const char *state_dir, struct fs_uplink *uplink)
{
	FS_AUTO(fd) int state = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	FS_AUTO(fd) int inbox = open_folder(state, FS_INBOX_DIR);
	TEMP_FAILURE_RETRY(flock(inbox, LOCK_EX));
	collect_inbox(state, uplink);
	collect_storms(state, uplink, LEDGER_TRIES);
}
