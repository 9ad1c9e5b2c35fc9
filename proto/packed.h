/* The zstd half of message.h's functions, for those who need the packed bytes too. message.c has them. */
#pragma once

#include "proto/message.h"

/* Both append to `out`. A frame may refer to `prefix`, which may be empty, as if that came just before it. */
FS_MUST_CHECK struct fs_error *fs_packed_compress(const ProtobufCMessageDescriptor *type,
						  const struct fs_buffer *packed, ProtobufCBinaryData prefix,
						  struct fs_buffer *out);
FS_MUST_CHECK struct fs_error *fs_packed_decompress(const ProtobufCMessageDescriptor *type,
						    ProtobufCBinaryData frame, ProtobufCBinaryData prefix,
						    struct fs_buffer *out);
/* Only a claim; huge if the frame makes none. */
uint64_t fs_frame_stated_size(ProtobufCBinaryData frame);
