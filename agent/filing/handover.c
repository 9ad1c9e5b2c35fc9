#include "agent/filing/handover.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/base/clock.h"

#define SOCKET_NAME "handover"
#define TAKING_TIME_MAX (10 * FS_SECOND)
/* From the handler's connect to its send. If it is later than this, it files the crash itself. */
#define SENDING_TIME_MAX (100 * FS_MILLISECOND)

/* Through the descriptor, as the directory's own path may be too long for an address. */
static struct sockaddr_un address_in(int state)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_NAME, state);
	return address;
}

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static bool peer_is_root(int connection)
{
	struct ucred peer;
	socklen_t size = sizeof peer;
	return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == 0;
}

int fs_handover_offer(int state, pid_t pid, const struct fs_descriptors *files)
{
	FS_AUTO(fd) int connection = new_socket();
	struct sockaddr_un address = address_in(state);
	struct fs_capture_label label = { .format = FS_CAPTURE_FORMAT, .pid = pid };
	bool sent = connection >= 0 &&
		    connect(connection, (struct sockaddr *)&address, sizeof address) == 0 &&
		    peer_is_root(connection) && fs_packet_send(connection, &label, sizeof label, files, 0);
	return sent ? fs_take_fd(&connection) : -1;
}

static bool await_byte(int connection, int64_t deadline)
{
	char byte = 0;
	return fs_packet_await(connection, deadline) &&
	       fs_packet_receive(connection, &byte, 1, NULL, 0) == FS_ARRIVED;
}

/* The agent sends one byte when it has the capture, and the reporter another. */
bool fs_handover_await(int connection)
{
	return connection >= 0 && await_byte(connection, fs_clock_boot() + TAKING_TIME_MAX) &&
	       await_byte(connection, FS_NEVER);
}

int fs_handover_listen(int state)
{
	FS_AUTO(fd) int listener = geteuid() == 0 ? new_socket() : -1;
	struct sockaddr_un address = address_in(state);
	unlinkat(state, SOCKET_NAME, 0);
	/* The name takes its mode from the socket. */
	bool listens = listener >= 0 && fchmod(listener, 0600) == 0 &&
		       bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
		       listen(listener, SOMAXCONN) == 0;
	return listens ? fs_take_fd(&listener) : -1;
}

enum fs_arrival fs_handover_accept(int listener, struct fs_capture_label *ret, struct fs_descriptors *out)
{
	FS_AUTO(fd) int connection = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (connection < 0)
		return FS_NOTHING_YET;
	if (!peer_is_root(connection) || !fs_packet_await(connection, fs_clock_boot() + SENDING_TIME_MAX) ||
	    fs_packet_receive(connection, ret, sizeof *ret, out, 0) != FS_ARRIVED ||
	    ret->format != FS_CAPTURE_FORMAT || out->count == FS_DESCRIPTORS_MAX ||
	    !fs_packet_send(connection, "", 1, NULL, 0))
		return FS_PEER_GONE;
	ret->awaited = true;
	out->fds[out->count++] = fs_take_fd(&connection);
	return FS_ARRIVED;
}

void fs_handover_stop_listening(int state, int *listener)
{
	if (*listener >= 0)
		unlinkat(state, SOCKET_NAME, 0);
	fs_cleanup_fd(listener);
}
