/*
 * Bounds the connections that have shown no token yet, the strangers, and keeps all connections out of the
 * descriptors that the rest of the process needs. nng tells nothing of a connection during its handshake, and
 * cannot bound the memory of one, so the gate defines `listen`, `accept`, `readv`, `getsockopt` and
 * `shutdown` in the executable, as nng_shims.h does for others. So there is one gate for the whole process.
 * Thread-safe.
 */
#pragma once

#include <nng/nng.h>

#include "common/base/error.h"
#include "proto/rpc/credentials.h"

struct fs_gate_limits {
	uint64_t connections; /* that have shown a token */
	uint64_t strangers; /* a further one takes the place of an old one, unless that is in its handshake */
	uint64_t stranger_bytes; /* what they may have sent, together */
	int64_t stranger_time;
	uint64_t spare_descriptors;
};

/* Lowers them to fit the limit on open files, and logs that. Without this call nothing is bounded. */
void fs_gate_set_limits(struct fs_gate_limits limits);
/* Call every second or two. */
void fs_gate_close_lingering(void);

enum fs_gate_standing {
	FS_GATE_GONE,
	FS_GATE_STRANGER,
	FS_GATE_ADMITTED,
};

enum fs_gate_standing fs_gate_standing(nng_pipe pipe);
/* For one that has shown a token. FS_UNAVAILABLE: there is no room, and it stays a stranger. */
FS_MUST_CHECK struct fs_error *fs_gate_admit(nng_pipe pipe, enum fs_role role);
/* A stranger has had its turn, so it no longer counts as in its handshake. */
void fs_gate_note_refusal(nng_pipe pipe);

struct fs_gate_usage {
	uint64_t connections, strangers;
};

struct fs_gate_usage fs_gate_usage(void);
