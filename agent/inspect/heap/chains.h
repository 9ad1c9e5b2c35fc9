/* From suspended functions to the chains in which they wait for each other. */
#pragma once

#include "agent/inspect/heap/visit.h"

/* Sets the message's awaits. `awaits` are in the order of their objects. */
FS_MUST_CHECK struct fs_error *fs_await_chains(struct fs_heap_visit *visit, const fs_heap_awaits *awaits,
					       Fs__Snapshot *message);
