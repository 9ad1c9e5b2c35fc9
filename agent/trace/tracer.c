#include "agent/trace/tracer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "agent/capture/queue.h"
#include "agent/trace/hold.h"
#include "agent/trace/protocol.h"
#include "agent/trace/service.h"
#include "agent/trace/stops.h"
#include "agent/trace/visit.h"
#include "common/base/file.h"
#include "common/base/helper.h"
#include "common/base/watchdog.h"

/* For all the captures that wait in the queue. Past it, each still gets the least. */
#define STACK_BUDGET (512 * FS_MIB)
#define STACK_BUDGET_LEAST (1 * FS_MIB)
#define IDLE_TIME FS_SECOND
#define PARTING_TIME (500 * FS_MILLISECOND)

enum {
	STOPS_PER_TURN = 256,
	ATTACH_TRIES_MAX = 200,
};

struct tracer {
	int socket;
	struct fs_stops *stops;
	struct fs_service *service;
	bool has_queue;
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
	if (!tracer->has_queue || fs_capture_queue_is_empty(FS_HELPER_SHARED))
		tracer->unread_bytes = 0;
	return STACK_BUDGET - FS_MIN(tracer->unread_bytes, STACK_BUDGET - STACK_BUDGET_LEAST);
}

static void report_crash(void *context, pid_t pid, const struct fs_descriptors *files)
{
	struct tracer *tracer = context;
	struct fs_capture_label label = { FS_CAPTURE_FORMAT, pid, .selected = true };
	if (!tracer->has_queue)
		return;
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

static void release(const struct tracer *tracer, pid_t pid)
{
	fs_catches_on_release(&tracer->stops->catches, pid);
	fs_dumpers_on_release(&tracer->stops->dumpers, pid);
	fs_hold_release(pid);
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
	fs_tracees_add_process(&tracer->stops->catches.tracees, pid);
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
		release(tracer, request->pid);
	if (request->confirm || (answer.error && answer.error != ESRCH))
		send_message(tracer, &answer);
}

/* False once the parent has hung up. */
static bool receive_order(const struct tracer *tracer)
{
	struct fs_tracer_request request;
	FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
	enum fs_arrival arrival = fs_packet_receive(tracer->socket, &request, sizeof request, &files, 0);
	if (arrival == FS_ARRIVED && request.verb != FS_TRACER_CONNECT)
		serve(tracer, &request);
	else if (arrival == FS_ARRIVED && files.count)
		fs_service_add_parent(tracer->service, files.fds[--files.count]);
	return arrival != FS_PEER_GONE;
}

/* Our exit detaches every tracee without stopping any, but would leave one that we have interrupted an EINTR.
 */
static void part(const struct tracer *tracer)
{
	fs_service_fini(tracer->service);
	int64_t deadline = fs_clock_boot() + PARTING_TIME;
	for (handle_stops(tracer); fs_visits_are_due() && fs_clock_boot() < deadline; handle_stops(tracer))
		usleep(100);
}

struct fs_error *fs_tracer_serve(int socket)
{
	struct tracer tracer = { .socket = socket, .has_queue = fcntl(FS_HELPER_SHARED, F_GETFD) >= 0 };
	sigset_t wakers;
	sigemptyset(&wakers);
	sigaddset(&wakers, SIGCHLD);
	sigprocmask(SIG_BLOCK, &wakers, NULL);
	FS_AUTO(fd) int signals = signalfd(-1, &wakers, SFD_NONBLOCK | SFD_CLOEXEC);
	if (signals < 0)
		return fs_error_os(errno, "create a signalfd");
	FS_TRY(fs_watchdog_start(FS_TRACER_TIMEOUT));

	fs_raise_file_limit();
	FS_AUTO(stops)
	struct fs_stops stops = { .budget = stack_budget, .report = report_crash, .context = &tracer };
	tracer.stops = &stops;
	fs_oom_witness_init(&stops.oom);
	FS_TRY(fs_stops_init_catches(&stops));
	if (tracer.has_queue)
		fs_exits_start(&stops.exits, &stops.catches.tracees);
	struct fs_service service;
	fs_service_init(&service, &stops);
	tracer.service = &service;
	for (bool open = true; open;) {
		fs_watchdog_feed();
		bool more = handle_stops(&tracer);
		int64_t next = fs_service_turn(&service), idle_until = fs_clock_boot() + IDLE_TIME;
		int64_t due = fs_catches_serve(&stops.catches);
		next = FS_MIN(next, due);
		report_missed(&tracer);
		fs_oom_witness_tick(&stops.oom);
		fs_exits_tick(&stops.exits);

		struct pollfd waits[3 + FS_SERVICE_WAITS_MAX] = { { .fd = socket, .events = POLLIN },
								  { .fd = signals, .events = POLLIN },
								  { .fd = stops.catches.wakers,
								    .events = POLLIN } };
		size_t count = fs_service_waits(&service, waits + 3);
		poll(waits, 3 + count, more ? 0 : fs_poll_timeout(FS_MIN(next, idle_until)));
		struct signalfd_siginfo signal;
		if (waits[1].revents && read(signals, &signal, sizeof signal) < 0 && errno != EAGAIN)
			return fs_error_os(errno, "read a signal");
		fs_service_react(&service, waits + 3, count);
		open = !waits[0].revents || receive_order(&tracer);
	}
	part(&tracer);
	report_missed(&tracer);
	return NULL;
}
