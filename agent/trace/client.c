#include "agent/trace/client.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "agent/trace/watchdog.h"

struct fs_error *fs_tracer_ask(const struct fs_helper *tracer, const struct fs_tracer_request *request)
{
	struct pollfd room = { .fd = tracer->socket, .events = POLLOUT };
	if (tracer->pid && poll(&room, 1, (int)(FS_WATCHDOG_TIMEOUT / FS_MILLISECOND)) > 0 &&
	    send(tracer->socket, request, sizeof *request, MSG_DONTWAIT | MSG_NOSIGNAL) > 0)
		return NULL;
	return fs_error_new(FS_UNAVAILABLE, "the tracer does not answer");
}

struct fs_error *fs_tracer_receive(const struct fs_helper *tracer, struct fs_tracer_message *ret,
				   struct fs_capture_files *ret_files)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof ret_files->fds)];
	} control;
	struct iovec body = { ret, sizeof *ret };
	struct msghdr envelope = {
		.msg_iov = &body, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control
	};
	ssize_t size = 0;
	/* A peer that died with requests unread leaves ECONNRESET ahead of its last messages. */
	do
		size = recvmsg(tracer->socket, &envelope, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	while (size < 0 && errno == ECONNRESET);
	if (size < 0 && errno == EAGAIN)
		return fs_error_new(FS_UNAVAILABLE, "the tracer has nothing to say");
	if (size != sizeof *ret)
		return fs_error_new(FS_GONE, "the tracer has ended");
	ret_files->count =
		CMSG_FIRSTHDR(&envelope) ? (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
	memcpy(ret_files->fds, control.room + CMSG_LEN(0), ret_files->count * sizeof(int));
	return NULL;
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
