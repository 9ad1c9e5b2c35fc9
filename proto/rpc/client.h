/*
 * Calls to an aggregator, one at a time; failover.h says to which of several. The client connects when a call
 * needs it, and drops the connection after any failure. It never asks one twice or redials by itself: nng's
 * redialling can stop for ever.
 */
#pragma once

#include "proto/envelope.pb-c.h"
#include "proto/message.h"
#include "proto/rpc/credentials.h"

struct fs_rpc_client;
struct fs_sharing;

struct fs_rpc_call {
	const ProtobufCServiceDescriptor *service;
	const char *method;
	const ProtobufCMessage *request;
	int64_t timeout;	/* for the whole call; connecting gets at most 5 s of it */
	struct fs_arena *arena; /* where the reply lives */

	void *reply;	     /* set on success */
	int64_t retry_after; /* set from any answer: leave this long before a call that can wait */

	Fs__Priority priority;
	bool recurs; /* the next such call will be much the same, and can leave out what it repeats */
};

/* Does not connect. Copies its arguments. Gathered credentials are read again when their files change. */
FS_MUST_CHECK struct fs_error *fs_rpc_client_open(const char *servers,
						  const struct fs_credentials *credentials,
						  struct fs_rpc_client **ret);
/*
 * The error has the code of the server's status, or FS_UNAVAILABLE or FS_TIMEOUT if no answer came; after
 * those two the server may or may not have acted. FS_MALFORMED and FS_LIMIT blame the request alone.
 */
FS_MUST_CHECK struct fs_error *fs_rpc_call(struct fs_rpc_client *client, struct fs_rpc_call *call);
/* The one that was called last. Lent until the client closes. */
const char *fs_rpc_client_url(const struct fs_rpc_client *client);
/* As fs_rpc_client_open, for one that shares its connection; see line.h. */
FS_MUST_CHECK struct fs_error *fs_rpc_client_open_shared(const char *servers,
							 const struct fs_credentials *credentials,
							 const struct fs_sharing *sharing,
							 struct fs_rpc_client **ret);
/* From any thread: fails the call under way and every later one. */
void fs_rpc_client_cancel(struct fs_rpc_client *client);
void fs_rpc_client_close(struct fs_rpc_client *client); /* accepts NULL */
FS_DEFINE_CLEANUP(rpc_client, fs_rpc_client_close)
