/* Messages of a fixed size, with descriptors, on a Unix socket of the type SOCK_SEQPACKET. */
#pragma once

#include "common/base/error.h"

enum {
	FS_DESCRIPTORS_MAX = 250 /* the kernel passes at most 253 at once */
};

/* Zeroed, it is empty. */
struct fs_descriptors {
	int fds[FS_DESCRIPTORS_MAX];
	size_t count;
};
void fs_descriptors_close(struct fs_descriptors *descriptors);
#define fs_cleanup_descriptors fs_descriptors_close

/* `descriptors` may be NULL. `flags` are those of sendmsg. False if it was not sent. */
bool fs_packet_send(int socket, const void *message, size_t size, const struct fs_descriptors *descriptors,
		    int flags);

enum fs_arrival {
	FS_ARRIVED,
	FS_NOTHING_YET,
	FS_PEER_GONE, /* and all that it sent has been read; or the message had another size */
};

/*
 * Does not wait. `flags` are those of recvmsg. The caller closes `out`, which must be empty, whatever the
 * result; if it is NULL, the descriptors are dropped.
 */
enum fs_arrival fs_packet_receive(int socket, void *message, size_t size, struct fs_descriptors *out,
				  int flags);
/* Whether a message, or the end of the stream, is there by `deadline`. */
bool fs_packet_await(int socket, int64_t deadline);
