/* The agent's and the inspector's end of the tracer. Not thread-safe. */
#pragma once

#include "agent/target/memory.h"
#include "agent/trace/protocol.h"
#include "agent/trace/requests.h"
#include "common/base/arena.h"
#include "common/base/helper.h"
#include "common/base/packet.h"

/* It puts its captures into the queue whose tail is `queue`, or drops them if that is -1. Stopping the helper
 * detaches every tracee. */
FS_MUST_CHECK struct fs_error *fs_tracer_start(int queue, struct fs_helper *ret);
/* Does not wait for the work to be done. FS_UNAVAILABLE: the tracer has died or stalled. */
FS_MUST_CHECK struct fs_error *fs_tracer_ask(const struct fs_helper *tracer,
					     const struct fs_tracer_request *request);
/* The cause and the remedy, for an answer with an error. */
FS_MUST_CHECK struct fs_error *fs_tracer_explain(const struct fs_tracer_message *answer);
/* Lets the tracer finish what it has begun, and ends it. Drops its last messages. */
void fs_tracer_stop(struct fs_helper *tracer);

/* A connection for requests.h to our own tracer. */
FS_MUST_CHECK struct fs_error *fs_tracer_connect_own(const struct fs_helper *tracer, int *ret_socket);
/* Likewise to the process `tracer`; -1 if that is not a tracer of ours, or cannot be reached. */
int fs_tracer_connect(pid_t tracer);

struct fs_visited {
	struct fs_visit_record record;
	struct fs_region memory[FS_STACK_SPANS];
	const uint64_t *chain;
};
typedef FS_ARRAY(struct fs_visited) fs_visits;

/* Appends the threads in the file of an answer to FS_SERVICE_VISIT. Their memory lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_visits_read(int file, struct fs_arena *arena, fs_visits *out);
