/* The agent's end of the tracer. Not thread-safe. */
#pragma once

#include "agent/trace/protocol.h"
#include "common/base/helper.h"

/* It puts its captures into the queue whose tail is `queue`. Stopping the helper detaches every tracee. */
FS_MUST_CHECK struct fs_error *fs_tracer_start(int queue, struct fs_helper *ret);
/* Does not wait for the work to be done. FS_UNAVAILABLE: the tracer has died or stalled. */
FS_MUST_CHECK struct fs_error *fs_tracer_ask(const struct fs_helper *tracer,
					     const struct fs_tracer_request *request);
/* The cause and the remedy, for an answer with an error. */
FS_MUST_CHECK struct fs_error *fs_tracer_explain(const struct fs_tracer_message *answer);
