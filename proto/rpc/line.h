/*
 * A caller's connection, which the callers that speak for one host share. It is dialled when a call needs it.
 * Each caller is for one thread, but for fs_caller_cancel.
 */
#pragma once

#include <nng/nng.h>
#include <nng/supplemental/tls/tls.h>

#include "common/base/hash.h"

struct fs_caller;

struct fs_sharing {
	const char *host_name; /* NULL to share with nobody */
	bool polls;	       /* the aggregator learns that it has left from the connection's end */
	/* Another has connected. On that one's thread; it must not use any caller. May be NULL. */
	void (*on_connected)(void *context);
	void *context;
};

FS_MUST_CHECK struct fs_error *fs_caller_new(const struct fs_sharing *sharing, struct fs_caller **ret);
/* Fails what is under way, and all that comes later. */
void fs_caller_cancel(struct fs_caller *caller);
bool fs_caller_is_cancelled(const struct fs_caller *caller);
void fs_caller_free(struct fs_caller *caller); /* accepts NULL */

struct fs_destination {
	const char *url;
	nng_tls_config *tls;	 /* may be NULL */
	struct fs_hash identity; /* callers share a connection only if this is the same */
};

/* These two return nng's results. After a success of the first, call fs_caller_release. */
int fs_caller_connect(struct fs_caller *caller, const struct fs_destination *destination, int64_t deadline);
/* Sends *message and puts the answer in its place. Whatever is there afterwards is the caller's. */
int fs_caller_exchange(struct fs_caller *caller, nng_msg **message, int64_t deadline);
/* A connection on which an exchange has failed takes no more calls, and closes after those under way. */
void fs_caller_release(struct fs_caller *caller);
/* Tells the connections apart: that of the last fs_caller_connect. */
uint64_t fs_caller_connection(const struct fs_caller *caller);
