#include "agent/runtime/dotnet/events/helper.h"

#include <signal.h>
#include <sys/socket.h>

#include "agent/runtime/dotnet/events/subject.h"
#include "common/base/packet.h"
#include "common/base/watchdog.h"

#define FEEDING_INTERVAL (FS_EVENTS_HELPER_TIMEOUT / 3)

struct helper {
	int agent;		       /* -1 once it is gone */
	bool agent_is_full;	       /* its socket had no room for a report */
	struct fs_map subjects;	       /* by serial number */
	FS_ARRAY(struct pollfd) waits; /* the agent's, and then those of each subject */
};

static void remove_subject(struct helper *helper, struct fs_subject *subject)
{
	fs_subject_fini(subject);
	fs_map_remove(&helper->subjects, subject);
}

static void fs_cleanup_helper(struct helper *helper)
{
	FS_MAP_EACH(struct fs_subject, subject, &helper->subjects)
		remove_subject(helper, subject);
	fs_array_fini(&helper->waits);
}

static struct fs_error *take_requests(struct helper *helper, int64_t now)
{
	struct fs_events_request request;
	enum fs_arrival arrival = FS_NOTHING_YET;
	while ((arrival = fs_packet_receive(helper->agent, &request, sizeof request, NULL, 0)) ==
	       FS_ARRIVED) {
		bool added = false;
		struct fs_subject *subject = fs_map_put(&helper->subjects, &request.serial,
							sizeof request.serial, sizeof *subject, &added);
		FS_NEED(subject);
		if (added)
			fs_subject_init(subject, &request, now);
		subject->request.finishes = request.finishes;
		fs_subject_turn(subject, now);
	}
	if (arrival == FS_NOTHING_YET)
		return NULL;
	helper->agent = -1;
	FS_MAP_EACH(struct fs_subject, subject, &helper->subjects) {
		subject->request.finishes = true;
		fs_subject_turn(subject, now);
	}
	return NULL;
}

/* Returns when the next report is due, or FS_NEVER if it has to wait for room. */
static int64_t send_reports(struct helper *helper, int64_t now)
{
	int64_t next = FS_NEVER;
	FS_MAP_EACH(struct fs_subject, subject, &helper->subjects) {
		if (helper->agent < 0 && fs_subject_is_over(subject)) {
			remove_subject(helper, subject);
			continue;
		}
		if (helper->agent < 0 || helper->agent_is_full)
			continue;
		bool is_due = now >= fs_subject_report_due(subject);
		helper->agent_is_full = is_due && !fs_subject_report(subject, helper->agent, now);
		if (is_due && !helper->agent_is_full && fs_subject_is_over(subject))
			remove_subject(helper, subject);
		else if (!helper->agent_is_full)
			next = FS_MIN(next, fs_subject_report_due(subject));
	}
	return next;
}

static struct fs_error *await_work(struct helper *helper, int64_t deadline)
{
	size_t count = 1 + FS_SUBJECT_WAITS * fs_map_count(&helper->subjects);
	FS_NEED(fs_array_reserve(&helper->waits, count) && helper->waits.items);
	struct pollfd *wait = helper->waits.items;
	*wait++ = (struct pollfd){ .fd = helper->agent,
				   .events = POLLIN | (helper->agent_is_full ? POLLOUT : 0) };
	FS_MAP_EACH(const struct fs_subject, subject, &helper->subjects) {
		int64_t due = fs_subject_plan(subject, wait);
		deadline = FS_MIN(deadline, due);
		wait += FS_SUBJECT_WAITS;
	}
	poll(helper->waits.items, count, fs_poll_timeout(deadline));
	return NULL;
}

static void turn_subjects(struct helper *helper)
{
	const struct pollfd *wait = helper->waits.items + 1;
	FS_MAP_EACH(struct fs_subject, subject, &helper->subjects) {
		struct pollfd ignored[FS_SUBJECT_WAITS];
		int64_t now = fs_clock_boot();
		bool is_ready = now >= fs_subject_plan(subject, ignored);
		for (int i = 0; i < FS_SUBJECT_WAITS; i++)
			is_ready |= wait++->revents != 0;
		if (is_ready)
			fs_subject_turn(subject, now);
		fs_watchdog_feed();
	}
}

struct fs_error *fs_events_serve(int socket)
{
	FS_AUTO(helper) struct helper helper = { .agent = socket };
	signal(SIGCHLD, SIG_IGN);
	/* Room for the fewest reports: each holds a file, and what has to wait merges best here. */
	setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){ 0 }, sizeof(int));
	FS_TRY(fs_watchdog_start(FS_EVENTS_HELPER_TIMEOUT));
	for (;;) {
		int64_t now = fs_clock_boot(), next_report = send_reports(&helper, now);
		if (helper.agent < 0 && !fs_map_count(&helper.subjects))
			return NULL;
		FS_TRY(await_work(&helper, FS_MIN(next_report, now + FEEDING_INTERVAL)));
		fs_watchdog_feed();
		turn_subjects(&helper);
		short ready = helper.waits.items[0].revents;
		helper.agent_is_full &= !(ready & POLLOUT);
		if (ready & ~POLLOUT)
			FS_TRY(take_requests(&helper, fs_clock_boot()));
	}
}
