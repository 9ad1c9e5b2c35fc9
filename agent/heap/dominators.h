/*
 * What each object retains: itself, and all that would go with it. An object dominates another if every way
 * from a root to that one leads through it. Time and memory grow about linearly, and nothing recurses.
 */
#pragma once

#include "agent/heap/graph.h"

/* The objects that a root leads to are numbered from 1, each after its dominator. 0 stands for the roots. */
struct fs_dominators {
	uint32_t count;	       /* with 0 */
	fs_indexes objects;    /* by number */
	fs_indexes dominators; /* by number: that of the nearest */
	fs_words retained;     /* by number, in bytes */
};

FS_MUST_CHECK struct fs_error *fs_dominators_find(struct fs_graph *graph, struct fs_dominators *out);
void fs_dominators_fini(struct fs_dominators *dominators);
#define fs_cleanup_dominators fs_dominators_fini
