#include "agent/trace/tracer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "agent/capture/queue.h"
#include "agent/trace/hold.h"
#include "agent/trace/protocol.h"
#include "agent/trace/stops.h"
#include "common/base/helper.h"
#include "common/base/watchdog.h"

/* For all the captures that wait in the queue. Past it, each still gets the least. */
#define STACK_BUDGET (512 * FS_MIB)
#define STACK_BUDGET_LEAST (1 * FS_MIB)

enum {
	STOPS_PER_TURN = 256,
	ATTACH_TRIES_MAX = 200,
	IDLE_MILLISECONDS = 1000,
};

struct tracer {
	int socket;
	struct fs_stops *stops;
	uint64_t missed;
	size_t unread_bytes; /* of the captures sent since the queue was last empty */
};

/* Never blocks. */
static bool send_message(const struct tracer *tracer, const struct fs_tracer_message *message)
{
	return fs_packet_send(tracer->socket, message, sizeof *message, NULL, MSG_DONTWAIT);
}

static size_t stack_budget(void *context)
{
	struct tracer *tracer = context;
	if (fs_capture_queue_is_empty(FS_HELPER_SHARED))
		tracer->unread_bytes = 0;
	return STACK_BUDGET - FS_MIN(tracer->unread_bytes, STACK_BUDGET - STACK_BUDGET_LEAST);
}

static void report_crash(void *context, pid_t pid, const struct fs_descriptors *files)
{
	struct tracer *tracer = context;
	struct fs_capture_label label = { FS_CAPTURE_FORMAT, pid, .selected = true };
	if (!files || !fs_capture_queue_put(FS_HELPER_SHARED, &label, files))
		tracer->missed++;
	else
		tracer->unread_bytes += (size_t)lseek(files->fds[0], 0, SEEK_END);
}

static void report_missed(struct tracer *tracer)
{
	struct fs_tracer_message message = { .news = FS_TRACER_MISSED, .count = tracer->missed };
	if (tracer->missed && send_message(tracer, &message))
		tracer->missed = 0;
}

static void release(pid_t pid)
{
	FS_AUTO(array) fs_hold hold = { 0 };
	fs_error_free(fs_hold_stop(pid, &hold));
	FS_ARRAY_EACH(thread, &hold)
		if (thread->stop)
			fs_hold_detach(thread->tid, thread->stop);
}

/* True if there may be more. */
static bool handle_stops(const struct tracer *tracer)
{
	int handled = 0;
	while (handled < STOPS_PER_TURN && fs_stops_handle_one(tracer->stops))
		handled++;
	return handled == STOPS_PER_TURN;
}

static int follow(const struct tracer *tracer, pid_t pid, pid_t *ret_other)
{
	int error = fs_hold_attach(pid, ret_other);
	for (int tries = 1; error == EAGAIN && tries < ATTACH_TRIES_MAX; tries++) {
		for (int turns = 0; turns < ATTACH_TRIES_MAX && handle_stops(tracer); turns++)
			;
		error = fs_hold_attach(pid, ret_other);
	}
	return error;
}

static void serve(const struct tracer *tracer, const struct fs_tracer_request *request)
{
	struct fs_tracer_message answer = { .news = FS_TRACER_ANSWER, .pid = request->pid };
	struct fs_proc_stat stat;
	if (fs_failed(fs_proc_stat(request->pid, &stat)) || stat.started != request->started)
		answer.error = ESRCH;
	else if (request->verb == FS_TRACER_FOLLOW)
		answer.error = follow(tracer, request->pid, &answer.other_tracer);
	else
		release(request->pid);
	if (request->confirm || (answer.error && answer.error != ESRCH))
		send_message(tracer, &answer);
}

struct fs_error *fs_tracer_serve(int socket)
{
	sigset_t wakers;
	sigemptyset(&wakers);
	sigaddset(&wakers, SIGCHLD);
	sigprocmask(SIG_BLOCK, &wakers, NULL);
	FS_AUTO(fd) int signals = signalfd(-1, &wakers, SFD_NONBLOCK | SFD_CLOEXEC);
	if (signals < 0)
		return fs_error_os(errno, "create a signalfd");
	FS_TRY(fs_watchdog_start(FS_TRACER_TIMEOUT));

	struct tracer tracer = { .socket = socket };
	FS_AUTO(stops)
	struct fs_stops stops = { .budget = stack_budget, .report = report_crash, .context = &tracer };
	tracer.stops = &stops;
	fs_oom_witness_init(&stops.oom);
	for (bool closing = false;;) {
		fs_watchdog_feed();
		bool more = handle_stops(&tracer);
		report_missed(&tracer);
		fs_oom_witness_tick(&stops.oom);
		if (closing)
			return NULL; /* our exit detaches every tracee, without stopping any */

		struct pollfd waits[] = { { .fd = socket, .events = POLLIN },
					  { .fd = signals, .events = POLLIN } };
		poll(waits, FS_COUNT(waits), more ? 0 : IDLE_MILLISECONDS);
		struct signalfd_siginfo signal;
		if (waits[1].revents && read(signals, &signal, sizeof signal) < 0 && errno != EAGAIN)
			return fs_error_os(errno, "read a signal");
		struct fs_tracer_request request;
		closing = waits[0].revents && recv(socket, &request, sizeof request, 0) != sizeof request;
		if (waits[0].revents && !closing)
			serve(&tracer, &request);
	}
}
