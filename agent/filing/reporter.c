#include "agent/filing/reporter.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "agent/filing/filer.h"
#include "common/base/file.h"
#include "common/base/helper.h"
#include "common/base/log.h"
#include "common/base/watchdog.h"

enum {
	IDLE_MILLISECONDS = 2000
};

static void tell(int socket, struct fs_reporter_message message, const struct fs_descriptors *files)
{
	/* An agent that is stopped must not hold us up over mere counts. */
	fs_packet_send(socket, &message, sizeof message, files,
		       message.news == FS_REPORTER_FILED ? MSG_DONTWAIT : 0);
}

/* NULL if the agent has died first. */
static Fs__FilingSettings *take_orders(int socket, struct fs_reporter_orders *ret)
{
	FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
	bool arrived = fs_packet_await(socket, FS_NEVER) &&
		       fs_packet_receive(socket, ret, sizeof *ret, &files, 0) == FS_ARRIVED;
	return arrived && files.count ? fs_filing_settings_read(files.fds[0]) : NULL;
}

/* The capture leaves the queue only once its report is safe. */
static void file_one(struct fs_filer *filer, int socket, const struct fs_capture_label *label,
		     struct fs_descriptors *files, bool cautious)
{
	FS_AUTO(fd) int waiter = label->awaited && files->count ? files->fds[--files->count] : -1;
	FS_AUTO(filed) struct fs_filed filed = { 0 };
	FS_AUTO(descriptors) struct fs_descriptors attached = { 0 };
	struct fs_error *error = fs_filer_file(filer, label, files, cautious, &filed);
	if (!error && filed.unsaved.size) {
		error = fs_file_in_memory(filed.unsaved.data, filed.unsaved.size, &attached.fds[0]);
		attached.count = !error;
	}
	if (fs_log_failure(FS_LOG_ERROR, "crash_lost", error))
		tell(socket, (struct fs_reporter_message){ .news = FS_REPORTER_LOST }, NULL);
	else
		tell(socket,
		     (struct fs_reporter_message){ attached.count ? FS_REPORTER_UNSAVED : FS_REPORTER_FILED,
						   filed.reported, filed.out_of_memory },
		     &attached);
	fs_packet_send(waiter, "", 1, NULL, MSG_DONTWAIT);
	fs_capture_queue_drop(FS_HELPER_SHARED);
}

static bool await_capture(int socket)
{
	struct pollfd waits[] = { { .fd = FS_HELPER_SHARED, .events = POLLIN },
				  { .fd = socket, .events = POLLIN } };
	return poll(waits, FS_COUNT(waits), IDLE_MILLISECONDS) > 0 && waits[0].revents;
}

struct fs_error *fs_reporter_serve(int socket)
{
	/* Reported in its turn, our own crash might cause the next. */
	prctl(PR_SET_DUMPABLE, 0);
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 1);

	struct fs_reporter_orders orders = { 0 };
	FS_AUTO(filing_settings) Fs__FilingSettings *settings = take_orders(socket, &orders);
	FS_AUTO(filer) struct fs_filer *filer = NULL;
	if (!settings)
		return fs_error_new(FS_GONE, "the agent gave no orders");
	fs_log_set_level(settings->quiet ? FS_LOG_WARNING : FS_LOG_INFO);
	FS_TRY(fs_filer_open(settings, &filer));
	FS_TRY(fs_watchdog_start(FS_FILING_TIME_MAX));
	for (; await_capture(socket); orders.cautious = false) {
		struct fs_capture_label label;
		FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
		if (!fs_capture_queue_peek(FS_HELPER_SHARED, &label, &files))
			break;
		fs_watchdog_feed();
		file_one(filer, socket, &label, &files, orders.cautious);
	}
	tell(socket, (struct fs_reporter_message){ .news = FS_REPORTER_DONE }, NULL);
	return NULL;
}
