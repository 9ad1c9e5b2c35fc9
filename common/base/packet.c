#include "common/base/packet.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "common/base/clock.h"

union control {
	struct cmsghdr header;
	char room[CMSG_SPACE(FS_DESCRIPTORS_MAX * sizeof(int))];
};

void fs_descriptors_close(struct fs_descriptors *descriptors)
{
	while (descriptors->count)
		close(descriptors->fds[--descriptors->count]);
}

bool fs_packet_send(int socket, const void *message, size_t size, const struct fs_descriptors *descriptors,
		    int flags)
{
	union control control = { 0 };
	struct iovec body = { (void *)message, size };
	struct msghdr envelope = { .msg_iov = &body, .msg_iovlen = 1 };
	if (descriptors && descriptors->count) {
		size_t bytes = descriptors->count * sizeof(int);
		control.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(bytes),
						   .cmsg_level = SOL_SOCKET,
						   .cmsg_type = SCM_RIGHTS };
		memcpy(control.room + CMSG_LEN(0), descriptors->fds, bytes);
		envelope.msg_control = &control;
		envelope.msg_controllen = CMSG_SPACE(bytes);
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &envelope, flags | MSG_NOSIGNAL)) >= 0;
}

enum fs_arrival fs_packet_receive(int socket, void *message, size_t size, struct fs_descriptors *out,
				  int flags)
{
	union control control;
	struct iovec body = { message, size };
	struct msghdr envelope = { .msg_iov = &body,
				   .msg_iovlen = 1,
				   .msg_control = &control,
				   .msg_controllen = out ? sizeof control : 0 };
	ssize_t received = 0;
	/* A peer that died with messages unread leaves ECONNRESET ahead of its own last ones. */
	do
		received = recvmsg(socket, &envelope, flags | MSG_DONTWAIT | MSG_CMSG_CLOEXEC | MSG_TRUNC);
	while (received < 0 && errno == ECONNRESET);
	if (received < 0)
		return errno == EAGAIN ? FS_NOTHING_YET : FS_PEER_GONE;
	if (out && CMSG_FIRSTHDR(&envelope)) {
		out->count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(out->fds, control.room + CMSG_LEN(0), out->count * sizeof(int));
	}
	return (size_t)received == size ? FS_ARRIVED : FS_PEER_GONE;
}

bool fs_packet_await(int socket, int64_t deadline)
{
	struct pollfd arrival = { .fd = socket, .events = POLLIN };
	return TEMP_FAILURE_RETRY(poll(&arrival, 1, fs_poll_timeout(deadline))) > 0;
}
