/* One call, from its envelope to its response, without the transport. */
#pragma once

#include "proto/rpc/precedent.h"
#include "proto/rpc/service.h"

struct fs_rpc_routes {
	const struct fs_rpc_service *services;
	size_t service_count;
	fs_authenticate_fn *authenticate;
	void *authenticate_state;
};

/* A call in progress. Zeroed, it is ready for use. */
struct fs_rpc_exchange {
	struct fs_arena arena;
	struct fs_rpc_context context;
	Fs__Request *request;
	void *body; /* once it is decoded */
	const struct fs_rpc_service *service;
	const struct fs_rpc_method *method;
	struct fs_buffer reply; /* compressed */
	struct fs_precedent *precedent,
		*kept; /* owned: the connection's, and the one that this request makes */
};

/* FS_UNSUPPORTED if a method of some service's descriptor has no handler. */
FS_MUST_CHECK struct fs_error *fs_rpc_routes_check(const struct fs_rpc_routes *routes);
FS_MUST_CHECK struct fs_error *fs_rpc_read_envelope(const void *data, size_t size,
						    struct fs_rpc_exchange *exchange);
/* Completes the envelope from any `precedent`, checks it, and finds the method. */
FS_MUST_CHECK struct fs_error *fs_rpc_resolve(const struct fs_rpc_routes *routes,
					      struct fs_rpc_exchange *exchange);
/* Both of those: the cheap half of a call. */
FS_MUST_CHECK struct fs_error *fs_rpc_route(const struct fs_rpc_routes *routes, const void *data, size_t size,
					    struct fs_rpc_exchange *exchange);
/* Checks the token alone. The service hears of a refusal. */
FS_MUST_CHECK struct fs_error *fs_rpc_authorise(const struct fs_rpc_routes *routes,
						struct fs_rpc_exchange *exchange);
/* The rest: checks the deadline and the token, and only then decompresses the body and runs the handler. */
FS_MUST_CHECK struct fs_error *fs_rpc_invoke(const struct fs_rpc_routes *routes,
					     struct fs_rpc_exchange *exchange);
/* The response for the reply, or for `error` if it is not NULL. Borrows from the exchange. */
Fs__Response fs_rpc_response(struct fs_rpc_exchange *exchange, const struct fs_error *error);
void fs_rpc_exchange_fini(struct fs_rpc_exchange *exchange);
