/* The arguments and local variables of each frame of a thread, for native code with DWARF. */
#pragma once

#include "agent/crash/remains.h"
#include "proto/inspect.pb-c.h"
#include "proto/stacks.h"

enum {
	FS_LATE_NAMES_MAX = 8
};

struct fs_locals_module {
	const struct fs_module *module;
	bool is_described; /* its DWARF has the function of some frame */
};

/* Set the first four, and zero the rest. It serves all the threads of one process. */
struct fs_locals {
	const struct fs_frame_table *table; /* the variables live in its arena */
	const struct fs_remains *remains;
	const struct fs_memory *live; /* for what the remains lack, as it is now; NULL if there is none */
	size_t budget;		      /* bytes of a packed message that variables may still take */

	bool omitted_any;
	struct fs_map modules; /* those that have frames, to a struct fs_locals_module */
	/* The variables whose values rest on memory that was read from `live`, and may have changed. */
	size_t late_count;
	struct fs_buffer late_names; /* the first few */
};
void fs_cleanup_locals(struct fs_locals *locals);

/*
 * Sets the variables of `inspected`, whose thread was just encoded from `walk`. That must have kept its
 * registers, and its modules must have been opened with the need for variables.
 */
FS_MUST_CHECK struct fs_error *fs_locals_add(struct fs_locals *locals, const struct fs_walk *walk,
					     struct fs_region vectors, Fs__InspectedThread *inspected);
