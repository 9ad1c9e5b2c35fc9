/* What both ends keep of a request, for the next on its connection to leave out. See envelope.proto. */
#pragma once

#include "proto/envelope.pb-c.h"
#include "proto/message.h"

/* One allocation, for free(). */
struct fs_precedent {
	uint64_t number;
	const char *method, *token, *boot_id;
	ProtobufCBinaryData prefix;
};

/* `request` is whole, and `body` is its body, not compressed. NULL if it is too large, or memory runs out. */
struct fs_precedent *fs_precedent_new(const Fs__Request *request, const struct fs_buffer *body);
/* Puts back what `request` leaves out, which it then borrows. FS_UNAVAILABLE: it follows another, or
 * `precedent` is NULL. */
FS_MUST_CHECK struct fs_error *fs_precedent_complete(const struct fs_precedent *precedent,
						     Fs__Request *request);
