/* What a service gives the RPC server: a handler and a role for each method of its .proto block. */
#pragma once

#include "proto/envelope.pb-c.h"
#include "proto/message.h"
#include "proto/rpc/credentials.h"

struct fs_rpc_context {
	void *state;		  /* the service's own */
	struct fs_arena *arena;	  /* holds the request, and lasts until the reply is sent */
	enum fs_role role;	  /* the caller's, already checked */
	const char *token;	  /* the caller's; a secret */
	int64_t deadline;	  /* on the boot clock: the caller has gone by then */
	int64_t received;	  /* this host's wall clock when the request arrived */
	int64_t received_boot;	  /* and its boot clock */
	const Fs__Clocks *sender; /* the caller's clocks when it left; valid */
};

struct fs_rpc_method {
	const char *name;
	enum fs_role role;
	/* Fills `reply`, which comes initialised. The error's code becomes the status. Runs on many threads.
	 */
	struct fs_error *(*handle)(struct fs_rpc_context *context, const void *request, void *reply);
};

/* Each service has its own queue and threads, so that a slow one delays no other. */
struct fs_rpc_service {
	const ProtobufCServiceDescriptor *descriptor;
	const struct fs_rpc_method *methods;
	size_t method_count;
	unsigned threads;
	unsigned queue_max; /* callers beyond this are told to come back later */
	void *state;
};

/* FS_UNAUTHENTICATED for an unknown token. Runs on many threads. */
typedef struct fs_error *fs_authenticate_fn(void *state, const char *token, enum fs_role *ret_role);
