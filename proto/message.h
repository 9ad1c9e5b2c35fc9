/* Protobuf messages to and from bytes, with the bounds that hostile input needs. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base/arena.h"
#include "common/base/buffer.h"

#define FS_STRING_MAX (4 * FS_KIB)
/* One message, uncompressed. */
#define FS_MESSAGE_MAX (32 * FS_MIB)
/* What decoding may allocate: this much for each byte of input, and never more than the cap. */
#define FS_DECODE_FACTOR 64
#define FS_DECODE_MAX (256 * FS_MIB)

/* An initialised, empty message; NULL when memory runs out. */
void *fs_message_new(struct fs_arena *arena, const ProtobufCMessageDescriptor *type);
/* Points `pointer` at a new fs__NAME message, and evaluates to it. */
#define FS_MESSAGE_NEW(arena, pointer, name) ((pointer) = fs_message_new(arena, &fs__##name##__descriptor))

/* Both append to `out`. The second writes one zstd frame, and gives FS_LIMIT past FS_MESSAGE_MAX. */
FS_MUST_CHECK struct fs_error *fs_message_pack(const ProtobufCMessage *message, struct fs_buffer *out);
FS_MUST_CHECK struct fs_error *fs_message_compress(const ProtobufCMessage *message, struct fs_buffer *out);

/*
 * `ret` is the address of a pointer to the message's type; the message lives in `arena`. Its strings are
 * UTF-8 of at most FS_STRING_MAX bytes. Sub-messages may be NULL, and indices are unchecked. FS_MALFORMED:
 * not such a message. FS_LIMIT: over one of the bounds above.
 */
FS_MUST_CHECK struct fs_error *fs_message_unpack(struct fs_arena *arena,
						 const ProtobufCMessageDescriptor *type, const void *data,
						 size_t size, void *ret);
FS_MUST_CHECK struct fs_error *fs_message_decompress(struct fs_arena *arena,
						     const ProtobufCMessageDescriptor *type, const void *data,
						     size_t size, void *ret);
/* A deep copy in `arena`. */
FS_MUST_CHECK struct fs_error *fs_message_dup(struct fs_arena *arena, const ProtobufCMessage *message,
					      void *ret);

/* Borrows `data`, which protobuf-c only reads. */
static inline ProtobufCBinaryData fs_bytes(const void *data, size_t size)
{
	return (ProtobufCBinaryData){ .len = size, .data = (uint8_t *)data };
}
