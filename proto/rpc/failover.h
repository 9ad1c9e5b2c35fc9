/*
 * Which of a client's aggregators gets a call. Each process tries them in a random order of its own, which
 * spreads a fleet, and stays with one that works. A call goes on to the next only if that cannot do anything
 * twice.
 */
#pragma once

#include "common/base/options.h"

struct fs_rpc_call;

struct fs_failover {
	struct fs_arena strings;
	struct fs_strings urls; /* the favourite first */
	size_t current;
	int64_t strayed; /* when it left the favourite, on the boot clock */
};

enum fs_call_fate {
	FS_CALL_UNSENT,
	FS_CALL_UNANSWERED, /* it may have been acted on */
	FS_CALL_ANSWERED,
	FS_CALL_CANCELLED,
};

struct fs_call_attempt {
	const char *url;
	int64_t connect_by, deadline; /* on the boot clock */
	enum fs_call_fate fate;	      /* for the callee to set */
};

typedef struct fs_error *fs_attempt_fn(void *context, struct fs_rpc_call *call,
				       struct fs_call_attempt *attempt);

/* `list` is as in servers.h, and checked. */
FS_MUST_CHECK struct fs_error *fs_failover_init(struct fs_failover *failover, const char *list);
/* Gives each aggregator one attempt at most. If several failed, the error names each. */
FS_MUST_CHECK struct fs_error *fs_failover_call(struct fs_failover *failover, struct fs_rpc_call *call,
						fs_attempt_fn *attempt, void *context);
void fs_failover_fini(struct fs_failover *failover);
