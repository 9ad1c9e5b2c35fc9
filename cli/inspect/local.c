#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/socket.h>

#include "cli/inspect/inspect.h"
#include "cli/inspect/interrupt.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "proto/inspector.h"
#include "proto/rpc/wire.h"

/* For an inspector to let go of its target once it has answered, or been hung up on. */
#define EXIT_TIME (5 * FS_SECOND)

struct inspector {
	pid_t pid; /* 0 once it is reaped */
	int socket;
	bool cancelled;
};

static void fs_cleanup_inspector(struct inspector *inspector)
{
	fs_cleanup_fd(&inspector->socket);
	if (inspector->pid)
		fs_inspector_reap(inspector->pid, fs_clock_boot() + EXIT_TIME);
}

static struct fs_error *start(struct fs_arena *arena, struct fs_inspector_setup *setup, struct inspector *ret)
{
	char self[PATH_MAX] = "";
	if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
		*self = '\0';
	const char *beside =
		fs_arena_printf(arena, "%.*s" FS_INSPECTOR_PROGRAM, (int)(fs_path_name(self) - self), self);
	FS_NEED(beside);
	setup->program = access(beside, X_OK) == 0 ? beside : FS_INSPECTOR_PROGRAM;
	struct fs_error *error = fs_inspector_start(setup, &ret->pid, &ret->socket);
	if (!error || error->code != FS_GONE)
		return error;
	fs_error_free(error);
	return fs_error_remedy(
		fs_error_new(FS_GONE, "there is no %s, nor one on PATH, to read the process", beside),
		"install " FS_INSPECTOR_PROGRAM " on this machine, or name another with --host");
}

static struct fs_error *lose(struct inspector *inspector)
{
	pid_t pid = inspector->pid;
	inspector->pid = 0;
	return fs_inspector_lost(pid);
}

static struct fs_error *send_request(const struct inspector *inspector, const Fs__InspectRequest *request)
{
	sighandler_t before = signal(SIGPIPE, SIG_IGN);
	struct fs_error *error = fs_stream_send(inspector->socket, &request->base);
	signal(SIGPIPE, before);
	/* If it has died, the first read will say how. */
	if (!error || error->code == FS_LIMIT || error->code == FS_NOMEM)
		return error;
	fs_error_free(error);
	return NULL;
}

struct fs_error *fs_end_error(const Fs__InspectEnd *end)
{
	return end->code ? fs_error_new(fs_code_of_status((Fs__Status)end->code), "%s", end->message) : NULL;
}

static struct fs_error *await_event(struct inspector *inspector)
{
	for (;;) {
		struct pollfd fds[] = { { inspector->socket, POLLIN, 0 },
					{ inspector->cancelled ? -1 : fs_interrupt_fd(), POLLIN, 0 } };
		if (poll(fds, FS_COUNT(fds), -1) < 0 && errno != EINTR)
			return fs_error_os(errno, "wait for the inspector");
		if (fds[1].revents) {
			inspector->cancelled = true;
			shutdown(inspector->socket, SHUT_WR);
		}
		if (fds[0].revents)
			return NULL;
	}
}

struct fs_error *fs_inspect_locally(struct fs_arena *arena, const Fs__InspectRequest *request,
				    bool output_to_stderr, struct fs_listener *listener)
{
	char name[HOST_NAME_MAX + 1] = "";
	gethostname(name, sizeof name - 1);
	const char *host = fs_text_clean(arena, name, sizeof name);
	FS_NEED(host);

	FS_AUTO(inspector) struct inspector inspector = { .socket = -1 };

	struct fs_inspector_setup setup = { .runs_command = request->target && request->target->n_command > 0,
					    .output_to_stderr = output_to_stderr };
	FS_TRY(start(arena, &setup, &inspector));
	/* Only now, so that a command inherits the signal settings that we did. */
	FS_TRY(fs_interrupt_catch());
	FS_TRY(send_request(&inspector, request));
	for (;;) {
		FS_AUTO(arena) struct fs_arena scratch = { 0 };
		Fs__InspectEvent *event = NULL;
		FS_TRY(await_event(&inspector));
		struct fs_error *error =
			fs_stream_receive(inspector.socket, &scratch, &fs__inspect_event__descriptor, &event);
		if (error && error->code != FS_GONE)
			return fs_error_wrap(error, "read the inspector's answer");
		if (fs_failed(error))
			return lose(&inspector);
		if (event->end) {
			FS_NEED(listener->closing_words = fs_arena_strdup(arena, event->end->message));
			return fs_end_error(event->end);
		}
		FS_TRY(listener->hear(listener->state, host, event));
	}
}
