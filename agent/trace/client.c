#include "agent/trace/client.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "agent/trace/access.h"
#include "common/base/file.h"
#include "common/base/reader.h"

#define VISITS_BYTES_MAX (1024 * FS_MIB)

struct fs_error *fs_tracer_start(int queue, struct fs_helper *ret)
{
	return fs_helper_start(&(struct fs_helper_setup){ .name = FS_TRACER_NAME,
							  .own_session = true,
							  .shared = queue < 0 ? NULL : &queue },
			       ret);
}

static struct fs_error *send_order(const struct fs_helper *tracer, const struct fs_tracer_request *request,
				   const struct fs_descriptors *files)
{
	struct pollfd room = { .fd = tracer->socket, .events = POLLOUT };
	if (tracer->pid && poll(&room, 1, (int)(FS_TRACER_TIMEOUT / FS_MILLISECOND)) > 0 &&
	    fs_packet_send(tracer->socket, request, sizeof *request, files, MSG_DONTWAIT))
		return NULL;
	return fs_error_new(FS_UNAVAILABLE, "the tracer does not answer");
}

struct fs_error *fs_tracer_ask(const struct fs_helper *tracer, const struct fs_tracer_request *request)
{
	return send_order(tracer, request, NULL);
}

struct fs_error *fs_tracer_explain(const struct fs_tracer_message *answer)
{
	return answer->other_tracer ? fs_access_explain_tracer(answer->pid, answer->other_tracer)
				    : fs_access_explain(answer->pid, answer->error);
}

void fs_tracer_stop(struct fs_helper *tracer)
{
	if (!tracer->pid)
		return;
	shutdown(tracer->socket, SHUT_WR);
	int64_t deadline = fs_clock_boot() + FS_TRACER_TIMEOUT;
	for (struct fs_tracer_message message;
	     fs_packet_await(tracer->socket, deadline) &&
	     fs_packet_receive(tracer->socket, &message, sizeof message, NULL, 0) == FS_ARRIVED;)
		;
	fs_helper_stop(tracer);
}

struct fs_error *fs_tracer_connect_own(const struct fs_helper *tracer, int *ret_socket)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fs_error_os(errno, "create a socket for the tracer");
	FS_AUTO(fd) int ours = ends[0];
	FS_AUTO(descriptors) struct fs_descriptors theirs = { { ends[1] }, 1 };
	FS_TRY(send_order(tracer, &(struct fs_tracer_request){ .verb = FS_TRACER_CONNECT }, &theirs));
	*ret_socket = fs_take_fd(&ours);
	return NULL;
}

int fs_tracer_connect(pid_t tracer)
{
	struct sockaddr_un address;
	struct ucred peer;
	socklen_t size = fs_service_address(tracer, &address);
	FS_AUTO(fd) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	/* Anybody can take an abstract name. */
	bool is_it = size && fd >= 0 && connect(fd, (struct sockaddr *)&address, size) == 0 &&
		     getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) == 0 &&
		     peer.pid == tracer;
	return is_it ? fs_take_fd(&fd) : -1;
}

struct fs_error *fs_visits_read(int file, struct fs_arena *arena, fs_visits *out)
{
	struct stat status;
	if (fstat(file, &status) < 0 || (size_t)status.st_size > VISITS_BYTES_MAX)
		return fs_error_new(FS_MALFORMED, "the tracer's copy is missing or too large");
	struct fs_reader reader = { .size = (size_t)status.st_size };
	uint8_t *bytes;
	FS_NEED(reader.data = FS_ARENA_NEW(arena, bytes, reader.size + 1));
	if (!fs_read_at(file, bytes, reader.size, 0))
		return fs_error_new(FS_UNAVAILABLE, "the tracer has ended");
	for (struct fs_visited thread; fs_reader_copy(&reader, &thread.record, sizeof thread.record);) {
		for (size_t i = 0; i < FS_STACK_SPANS; i++) {
			const struct fs_span *span = &thread.record.spans[i];
			thread.memory[i] =
				(struct fs_region){ span->start,
						    fs_reader_bytes(&reader, span->end - span->start),
						    span->end - span->start };
		}
		size_t size = FS_MIN(thread.record.chain_words, reader.size) * sizeof(uint64_t);
		const uint8_t *words = fs_reader_bytes(&reader, size);
		if (reader.failed)
			return fs_error_new(FS_MALFORMED, "the tracer's copy is cut short");
		thread.chain = NULL;
		FS_NEED(!size || (thread.chain = fs_arena_copy(arena, words, size))); /* which aligns them */
		FS_NEED(fs_array_push(out, thread));
	}
	return NULL;
}
