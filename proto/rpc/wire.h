/* What the two ends of a call agree on: the version, the size limits and the meaning of each status. */
#pragma once

#include <nng/nng.h>

#include "proto/envelope.pb-c.h"
#include "proto/message.h"

#define FS_PROTOCOL_VERSION 1
/* As sent, compressed. nng closes the connection of a peer that announces more. */
#define FS_REQUEST_MAX (8 * FS_MIB)
#define FS_RESPONSE_MAX (FS_MESSAGE_MAX + FS_MIB)

Fs__Status fs_status_of_code(enum fs_code code);
enum fs_code fs_code_of_status(Fs__Status status);
/* The caller owns *ret. */
FS_MUST_CHECK struct fs_error *fs_wire_pack(const ProtobufCMessage *envelope, nng_msg **ret);
