/*
 * The tracer: a small process of its own, and the only code that calls ptrace. It copies and resumes, and
 * never waits for the agent, so an agent that is slow, stopped or dead holds up no tracee.
 */
#pragma once

#include "common/base/error.h"

/* Serves the requests of protocol.h on `socket` until the other end closes. Meanwhile it serves inspections
 * (service.h). FS_HELPER_SHARED, if it is open, is the tail of the queue of captures. */
FS_MUST_CHECK struct fs_error *fs_tracer_serve(int socket);
