/* What a service gives the RPC server: a handler and a role for each method of its .proto block. */
#pragma once

#include "proto/envelope.pb-c.h"
#include "proto/message.h"
#include "proto/rpc/credentials.h"

/* Names one call. It may outlive the call, but not the server. Zeroed, it names none. */
struct fs_rpc_waiter {
	struct fs_rpc_slot *slot;
	uint64_t call;
};

/* Has the handler of a parked call run again, soon. From any thread, and harmless if the call is over. */
void fs_rpc_wake(struct fs_rpc_waiter waiter);

struct fs_rpc_context {
	void *state;		/* the service's own */
	struct fs_arena *arena; /* holds the request, and lasts until the reply is sent */
	enum fs_role role;	/* the caller's, already checked */
	const char *token;	/* the caller's; a secret */
	uint64_t token_id;	/* tells the tokens apart */
	const char *token_name;
	const char *only_host;	  /* the name to which the token is bound; NULL for none */
	int64_t deadline;	  /* on the boot clock: the caller has gone by then */
	int64_t received;	  /* this host's wall clock when the request arrived */
	int64_t received_boot;	  /* and its boot clock */
	const Fs__Clocks *sender; /* the caller's clocks when it left; valid */
	int connection;		  /* tells the open ones apart; not 0 */

	/*
	 * A handler that has no answer yet keeps `waiter`, sets `parked` and succeeds. The call then holds no
	 * thread. The handler runs again once the service wakes it, which that must do before the deadline,
	 * or once the connection has closed. Only for a service with `parked_max`.
	 */
	struct fs_rpc_waiter waiter;
	bool parked, resumed, caller_gone;
};

/* FS_DENIED if the caller's token is bound to another host than `name`. */
FS_MUST_CHECK struct fs_error *fs_rpc_check_host(const struct fs_rpc_context *context, const char *name);

struct fs_rpc_method {
	const char *name;
	enum fs_role role;
	/* Fills `reply`, which comes initialised. The error's code becomes the status. Runs on many threads.
	 */
	struct fs_error *(*handle)(struct fs_rpc_context *context, const void *request, void *reply);
};

/* The most that one call may take. */
struct fs_rpc_cost {
	int64_t time;
	uint64_t rows, memory; /* as common/base/meter.h counts them */
};

/* Each service has its own queue and threads, so that a slow one delays no other. */
struct fs_rpc_service {
	const ProtobufCServiceDescriptor *descriptor;
	const struct fs_rpc_method *methods;
	size_t method_count;
	unsigned threads;
	unsigned queue_max; /* callers beyond this are told to come back later */
	void *state;
	const struct fs_rpc_cost *cost; /* may be NULL; only for methods that change nothing */
	/* Hears of calls that their token does not allow. `request` is NULL if it is unknown. May be NULL. */
	void (*on_refusal)(struct fs_rpc_context *context, const char *method, const void *request,
			   const struct fs_error *error);
	/* Hears of each connection that closes, whichever service it called. Must be quick. May be NULL. */
	void (*on_hangup)(void *state, int connection);
	unsigned parked_max;
	/* Each priority has `queue_max` places, and only two large calls run at once, however many threads it
	 * has. */
	bool ranks_calls;
};

/*
 * Fills in what the context's token stands for; FS_UNAUTHENTICATED if it is unknown or revoked. Runs on many
 * threads, and again each time that a parked call resumes.
 */
typedef struct fs_error *fs_authenticate_fn(void *state, struct fs_rpc_context *context);
