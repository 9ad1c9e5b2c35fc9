#include "proto/stream.h"

#include <errno.h>

#include "common/base/file.h"

struct fs_error *fs_stream_append(const ProtobufCMessage *message, struct fs_buffer *out)
{
	size_t start = out->size;
	FS_NEED(fs_buffer_extend(out, sizeof(uint32_t)));
	struct fs_error *error = fs_message_compress(message, out);
	uint32_t size = (uint32_t)(out->size - start - sizeof size);
	memcpy(out->data + start, &size, sizeof size);
	if (error)
		fs_buffer_truncate(out, start);
	return error;
}

struct fs_error *fs_stream_send(int fd, const ProtobufCMessage *message)
{
	FS_AUTO(buffer) struct fs_buffer bytes = { 0 };
	return fs_stream_append(message, &bytes) ?: fs_write_all(fd, bytes.data, bytes.size);
}

static struct fs_error *read_exactly(int fd, void *out, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = TEMP_FAILURE_RETRY(read(fd, (char *)out + done, size - done));
		if (count == 0 || (count < 0 && errno == ECONNRESET))
			return fs_error_new(FS_GONE, "the stream has ended");
		if (count < 0)
			return fs_error_os(errno, "read a message");
		done += (size_t)count;
	}
	return NULL;
}

struct fs_error *fs_stream_receive(int fd, struct fs_arena *arena, const ProtobufCMessageDescriptor *type,
				   void *ret)
{
	uint32_t size = 0;
	FS_TRY(read_exactly(fd, &size, sizeof size));
	if (size > FS_MESSAGE_MAX)
		return fs_error_new(FS_LIMIT, "a message of %u bytes is over the limit", size);
	FS_AUTO(free) void *bytes = malloc(size + 1);
	FS_NEED(bytes);
	FS_TRY(read_exactly(fd, bytes, size));
	return fs_message_decompress(arena, type, bytes, size, ret);
}
