/* The agent's end of the tracer. Not thread-safe. */
#pragma once

#include "agent/trace/capture_writer.h"
#include "common/base/helper.h"

/* The tracer is a helper: fs_helper_start(FS_TRACER_NAME) starts one, and stopping it detaches every tracee.
 */

/* Does not wait for the work to be done. FS_UNAVAILABLE: the tracer has died or stalled. */
FS_MUST_CHECK struct fs_error *fs_tracer_ask(const struct fs_helper *tracer,
					     const struct fs_tracer_request *request);
/*
 * Takes the next message and its descriptors, which the caller closes. Does not wait. FS_UNAVAILABLE: there
 * is none now. FS_GONE: the tracer has ended, and all that it sent has been read.
 */
FS_MUST_CHECK struct fs_error *fs_tracer_receive(const struct fs_helper *tracer,
						 struct fs_tracer_message *ret,
						 struct fs_capture_files *ret_files);
/* The cause and the remedy, for an answer with an error. */
FS_MUST_CHECK struct fs_error *fs_tracer_explain(const struct fs_tracer_message *answer);
