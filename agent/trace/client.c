#include "agent/trace/client.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

struct fs_error *fs_tracer_start(int queue, struct fs_helper *ret)
{
	return fs_helper_start(
		&(struct fs_helper_setup){ .name = FS_TRACER_NAME, .own_session = true, .shared = &queue },
		ret);
}

struct fs_error *fs_tracer_ask(const struct fs_helper *tracer, const struct fs_tracer_request *request)
{
	struct pollfd room = { .fd = tracer->socket, .events = POLLOUT };
	if (tracer->pid && poll(&room, 1, (int)(FS_TRACER_TIMEOUT / FS_MILLISECOND)) > 0 &&
	    send(tracer->socket, request, sizeof *request, MSG_DONTWAIT | MSG_NOSIGNAL) > 0)
		return NULL;
	return fs_error_new(FS_UNAVAILABLE, "the tracer does not answer");
}

struct fs_error *fs_tracer_explain(const struct fs_tracer_message *answer)
{
	if (answer->other_tracer)
		return fs_error_remedy(fs_error_new(FS_DENIED, "process %d is already traced by process %d",
						    answer->pid, answer->other_tracer),
				       "end that debugger or agent; a process can have one tracer");
	return fs_error_remedy(
		fs_error_os(answer->error, "trace process %d", answer->pid),
		"run the agent as root or with CAP_SYS_PTRACE; Yama's ptrace_scope must be below 3");
}
