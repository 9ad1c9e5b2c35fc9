/* An inspection that the aggregator relays, as a series of tidings from any number of agents. */
#pragma once

#include "proto/envelope.pb-c.h"
#include "proto/orders.h"
#include "proto/rpc/client.h"

struct fs_relay_line {
	struct fs_rpc_client *client;
	int64_t timeout; /* of each call */
};

/* One agent. It lasts as long as the inspection is followed. */
struct fs_peer {
	uint32_t number;
	const Fs__Joined *joined; /* it has a host */
	struct fs_buffer stream;  /* the start of its next event */
	bool ended;
};

/* Each may be NULL, and borrows its last argument. An error ends the inspection. */
struct fs_relay_listener {
	/* It has either a list, or an event and its process; each process has a workload. */
	struct fs_error *(*on_event)(void *state, const struct fs_peer *peer, const Fs__RelayEvent *event);
	/* Every agent ends, well or not, unless the aggregator is lost. */
	struct fs_error *(*on_end)(void *state, const struct fs_peer *peer, const Fs__InspectEnd *end);
	/* Asked several times a second. True cancels, as Ctrl-C does. */
	bool (*has_enough)(void *state);
	void *state;
};

/* *ret lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_relayed_start(struct fs_arena *arena, const struct fs_relay_line *line,
						const Fs__StartRequest *request, Fs__StartReply **ret);
/* Returns when all agents have ended. What the peers point to lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_relayed_follow(struct fs_arena *arena, const struct fs_relay_line *line,
						 const Fs__StartReply *started,
						 const struct fs_relay_listener *listener);
