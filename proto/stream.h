/*
 * Messages on a stream socket or a pipe: each is 4 bytes of length, little-endian, and one zstd frame.
 *
 * It carries an inspection. The inspector, `fleetstack-agent inspect`, has a stream socket as
 * FS_INSPECT_SOCKET, reads one InspectRequest from it, and writes InspectEvents up to an InspectEnd. Shutting
 * the other end down for writing cancels the inspection, which still reports what it has. Its standard
 * streams are left to a command.
 */
#pragma once

#include "proto/message.h"

#define FS_INSPECT_COMMAND "inspect"
/* The longest for which a request may have a whole process paused. */
#define FS_PAUSE_MAX (60 * FS_SECOND)

enum {
	FS_INSPECT_SOCKET = 3,
	FS_INSPECT_SHARED = 4, /* a file that the request may name, through /proc/self/fd */
};

/* For a stream that is carried some other way. On failure `out` has what it had. */
FS_MUST_CHECK struct fs_error *fs_stream_append(const ProtobufCMessage *message, struct fs_buffer *out);
FS_MUST_CHECK struct fs_error *fs_stream_send(int fd, const ProtobufCMessage *message);
/* Waits for one whole message; see fs_message_decompress. FS_GONE: the stream has ended. */
FS_MUST_CHECK struct fs_error *fs_stream_receive(int fd, struct fs_arena *arena,
						 const ProtobufCMessageDescriptor *type, void *ret);
