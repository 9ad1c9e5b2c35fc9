/* The orders of relay.proto: what one may ask for, and how logs name it. */
#pragma once

#include "proto/message.h"
#include "proto/relay.pb-c.h"

#define FS_PIECE_MAX (256 * FS_KIB)

enum {
	FS_SECRET_SIZE = 16, /* a session's, a key's or a ticket's */
	FS_JOB_PIDS_MAX = 256,
	FS_REMOTE_CORES_MAX = 8, /* that an agent keeps */
};

struct fs_secret {
	uint8_t bytes[FS_SECRET_SIZE];
};

/* FS_MALFORMED if it has another size. */
FS_MUST_CHECK struct fs_error *fs_secret_decode(ProtobufCBinaryData bytes, struct fs_secret *ret);

/* FS_DENIED for what only somebody who is logged in on the host may do. The aggregator and the agent both
 * ask. */
FS_MUST_CHECK struct fs_error *fs_order_check(const Fs__Order *order);
/* Whether it lasts until it is cancelled, and takes in the processes and agents that come later. */
bool fs_order_is_standing(const Fs__Order *order);

/* Of the `count` watched processes that its target fits on `host`, there must be one. */
FS_MUST_CHECK struct fs_error *fs_order_require_one(const Fs__Order *order, const char *host,
						    Fs__WatchedProcess *const *processes, size_t count);

/* These take any order. NULL when memory runs out. */
/* As on a command line: "catch --on SIGSEGV --count 1". */
const char *fs_order_what(struct fs_arena *arena, const Fs__Order *order);
/* The PID or the name; "" if it has neither. */
const char *fs_order_target(struct fs_arena *arena, const Fs__Order *order);
