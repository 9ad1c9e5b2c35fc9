#include "agent/capture/queue.h"

#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
	/* The kernel doubles this, and reckons about 800 bytes a message: room for 10,000. */
	BUFFER_BYTES = 4 << 20
};

struct fs_error *fs_capture_queue_open(struct fs_capture_queue *ret)
{
	int ends[2], bytes = BUFFER_BYTES;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fs_error_os(errno, "create the queue of captures");
	if (setsockopt(ends[0], SOL_SOCKET, SO_SNDBUFFORCE, &bytes, sizeof bytes) < 0)
		setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
	*ret = (struct fs_capture_queue){ ends[0], ends[1] };
	return NULL;
}

void fs_capture_queue_close(struct fs_capture_queue *queue)
{
	fs_cleanup_fd(&queue->tail);
	fs_cleanup_fd(&queue->head);
}

bool fs_capture_queue_put(int tail, const struct fs_capture_label *label, const struct fs_descriptors *files)
{
	return fs_packet_send(tail, label, sizeof *label, files, MSG_DONTWAIT);
}

bool fs_capture_queue_is_empty(int tail)
{
	int queued = 0;
	return ioctl(tail, SIOCOUTQ, &queued) == 0 && !queued;
}

bool fs_capture_queue_peek(int head, struct fs_capture_label *ret, struct fs_descriptors *out)
{
	return fs_packet_receive(head, ret, sizeof *ret, out, MSG_PEEK) == FS_ARRIVED;
}

void fs_capture_queue_drop(int head)
{
	struct fs_capture_label label;
	fs_packet_receive(head, &label, sizeof label, NULL, 0);
}
