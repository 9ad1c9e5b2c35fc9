/* Names frames from the library. For one thread. */
#pragma once

#include "aggregator/symbols/library.h"
#include "common/base/map.h"
#include "common/stack/stack.h"

enum {
	FS_NAMER_OPEN_MAX = 64 /* files that one keeps open */
};

/* Zeroed, with the first fields set, it is ready for use. */
struct fs_namer {
	const struct fs_library *library; /* if NULL, nothing gets a name */
	struct fs_arena *arena;		  /* where its frames live */
	bool marks_machinery;		  /* as a host does in crashes, and not in samples */
	const struct fs_build *staged;	  /* a build whose staged tables it uses; may be NULL */

	struct fs_map tables, namings;
};

void fs_namer_fini(struct fs_namer *namer);
#define fs_cleanup_namer fs_namer_fini

/* The frames that one without a name stands for: the inlined ones, innermost first, and then its own. */
struct fs_naming {
	const struct fs_frame *frames;
	size_t count; /* 0 if it keeps what it has */
	uint64_t function_start;
	const char *variant;
};

FS_MUST_CHECK struct fs_error *fs_namer_find(struct fs_namer *namer, const struct fs_frame *frame,
					     struct fs_naming *ret);
/*
 * Replaces the stack by one in `arena`, if any frame gets a name. Then *ret_moved has the new position of
 * each old one, and of the end; else it is NULL. `ret_moved` may be NULL.
 */
FS_MUST_CHECK struct fs_error *fs_namer_stack(struct fs_namer *namer, struct fs_arena *arena,
					      struct fs_stack *stack, const uint32_t **ret_moved);
