#include "proto/rpc/wire.h"

/* The first row that matches wins, in either direction. */
static const struct {
	enum fs_code code;
	Fs__Status status;
} statuses[] = {
	{ FS_GONE, FS__STATUS__NOT_FOUND },
	{ FS_DENIED, FS__STATUS__PERMISSION_DENIED },
	{ FS_MALFORMED, FS__STATUS__INVALID_ARGUMENT },
	{ FS_LIMIT, FS__STATUS__RESOURCE_EXHAUSTED },
	{ FS_USAGE, FS__STATUS__FAILED_PRECONDITION },
	{ FS_UNAVAILABLE, FS__STATUS__UNAVAILABLE },
	{ FS_NOMEM, FS__STATUS__UNAVAILABLE },
	{ FS_TIMEOUT, FS__STATUS__DEADLINE_EXCEEDED },
	{ FS_UNAUTHENTICATED, FS__STATUS__UNAUTHENTICATED },
	{ FS_UNSUPPORTED, FS__STATUS__UNIMPLEMENTED },
};

Fs__Status fs_status_of_code(enum fs_code code)
{
	for (size_t i = 0; i < FS_COUNT(statuses); i++)
		if (statuses[i].code == code)
			return statuses[i].status;
	return FS__STATUS__INTERNAL;
}

enum fs_code fs_code_of_status(Fs__Status status)
{
	for (size_t i = 0; i < FS_COUNT(statuses); i++)
		if (statuses[i].status == status)
			return statuses[i].code;
	return FS_OS;
}

struct fs_error *fs_wire_pack(const ProtobufCMessage *envelope, nng_msg **ret)
{
	FS_NEED(nng_msg_alloc(ret, protobuf_c_message_get_packed_size(envelope)) == 0);
	protobuf_c_message_pack(envelope, nng_msg_body(*ret));
	return NULL;
}
