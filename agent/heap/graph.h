/* The references of a heap that was read to FS_HEAP_GRAPH, and the shortest ways along them. */
#pragma once

#include "agent/heap/heap.h"

/* The edges of object N are ends[first[N]] up to ends[first[N + 1]]. An end may be FS_NO_OBJECT. */
struct fs_edges {
	const uint32_t *first, *ends;
};

/* Zeroed, it is empty. */
struct fs_graph {
	struct fs_heap *heap;
	uint32_t count;
	struct fs_edges forward;
	struct fs_edges backward; /* after fs_graph_reverse */
	fs_indexes backward_first, backward_ends;
};

/*
 * Turns the heap's addresses into objects, once. Drops the roots that lead to none, and orders the others by
 * rank. A reference whose slot is itself a root is left to that root, which says more.
 */
FS_MUST_CHECK struct fs_error *fs_graph_seal(struct fs_graph *graph, struct fs_heap *heap);
FS_MUST_CHECK struct fs_error *fs_graph_reverse(struct fs_graph *graph);
void fs_graph_fini(struct fs_graph *graph);
#define fs_cleanup_graph fs_graph_fini

/*
 * Breadth-first searches. Each gives, for every object, the neighbour from which it was reached: itself if
 * the search began there, and FS_NO_OBJECT if it was not reached.
 */
/* From the roots, and from those that are guesses only for what is left. It may end once `goal` is reached.
 */
FS_MUST_CHECK struct fs_error *fs_graph_search_from_roots(const struct fs_graph *graph, uint32_t goal,
							  fs_indexes *out);
/* Against the references, so that each neighbour is one step nearer to `goal`. */
FS_MUST_CHECK struct fs_error *fs_graph_search_towards(struct fs_graph *graph, uint32_t goal,
						       fs_indexes *out);
/* The offset, in words, of the first reference of `from` to `to`; or FS_NO_FIELD. */
uint32_t fs_graph_field(const struct fs_graph *graph, uint32_t from, uint32_t to);
