#include "agent/runtime/jvm/stream.h"

enum {
	BYTES_MAX = 5,
	BITS_PER_BYTE = 6,
	CONTINUES = 192,
	FIRST_WITHOUT_ZEROS = 20, /* from this version, every byte is one higher */
};

uint8_t fs_jvm_stream_byte(struct fs_jvm_stream *stream)
{
	size_t offset = stream->address % sizeof stream->ahead;
	uint64_t block = stream->address++ - offset;
	if (!stream->failed && block != stream->block)
		stream->failed = !fs_memory_read(stream->memory, block, stream->ahead, sizeof stream->ahead);
	stream->block = block;
	return stream->failed ? 0 : stream->ahead[offset];
}

uint32_t fs_jvm_stream_unsigned(struct fs_jvm_stream *stream)
{
	uint32_t value = 0, excess = stream->version >= FIRST_WITHOUT_ZEROS;
	for (unsigned i = 0; i < BYTES_MAX; i++) {
		uint32_t byte = fs_jvm_stream_byte(stream);
		stream->failed |= byte < excess;
		value += (byte - excess) << (BITS_PER_BYTE * i);
		if (byte < CONTINUES)
			break;
	}
	return stream->failed ? 0 : value;
}

int32_t fs_jvm_stream_signed(struct fs_jvm_stream *stream)
{
	uint32_t value = fs_jvm_stream_unsigned(stream);
	return (int32_t)((value >> 1) ^ -(value & 1));
}
