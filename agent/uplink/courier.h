/*
 * One agent's calls of Push, without the spool: it sends each batch in the fewest bytes, and keeps the pace
 * that the aggregator sets. After a failure it backs off, with jitter.
 */
#pragma once

#include "agent/uplink/numbering.h"
#include "common/base/clock.h"
#include "proto/rpc/client.h"

#define FS_PUSH_TIMEOUT (30 * FS_SECOND)

struct fs_push {
	struct fs_arena *arena;
	const Fs__Batch *batch;	 /* as fs_numbering_spell takes it; may be NULL */
	Fs__AgentStatus *status; /* may be NULL */
	Fs__Priority priority;

	const Fs__PushReply *reply; /* set on success */
	int64_t retry_after;	    /* set from any answer */
};

/* Makes two calls if the numbers were out of date, and else one. Fails as fs_rpc_call does. */
FS_MUST_CHECK struct fs_error *fs_push(struct fs_rpc_client *client, struct fs_numbering *numbering,
				       struct fs_push *push);

/* When the next calls may be made, on the boot clock. Zeroed, at once. A new crash heeds neither time. */
struct fs_pace {
	unsigned failures; /* in a row */
	int64_t not_before, backlog_not_before;
};

/* Whether `error` only tells the backlog to wait, which holds up nothing else. */
bool fs_push_is_put_off(const struct fs_push *push, const struct fs_error *error);
/* `error` is NULL after a success. */
void fs_pace_note(struct fs_pace *pace, const struct fs_push *push, const struct fs_error *error,
		  int64_t now);
