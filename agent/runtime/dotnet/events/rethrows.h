/*
 * Tells a throw from its echoes. Each `await` of a failed task throws the exception again, and the event does
 * not say so. But an exception may also be put into a task without ever being thrown, and then it is only
 * seen there. So such a throw is an echo if one of that type and message was lately thrown for real.
 */
#pragma once

#include "agent/runtime/dotnet/events/summary.h"
#include "agent/runtime/listener.h"

/* Zeroed, it knows of no throw. */
struct fs_rethrows {
	struct fs_map originals; /* by type */
};

/* Passes on the throws of an encoded summary, without the echoes and without the runtime's frames on top. */
void fs_rethrows_sift(struct fs_rethrows *rethrows, const struct fs_buffer *summary, int64_t now,
		      const struct fs_listener_hooks *hooks, void *process);
void fs_rethrows_fini(struct fs_rethrows *rethrows);
