/* One question about a heap, as the files of this folder share it. Each section names the file that owns it.
 */
#pragma once

#include "agent/heap/graph.h"
#include "agent/inspect/heap/visit.h"
#include "proto/stacks.h"

/* So that a report fits a message, however long its names are. */
enum {
	FS_HEAP_ROWS_MAX = 20000,
	FS_HEAP_PATHS_MAX = 100,
};

struct fs_inquiry {
	const Fs__HeapRequest *request;
	struct fs_arena *arena;
	struct fs_heap_visit visit; /* its context is the inquiry, and it is open */
	struct fs_graph graph;
	Fs__HeapReport *report;
	struct fs_frame_table table;
	void *own; /* for the question */
};

typedef struct fs_error *fs_question_fn(struct fs_inquiry *inquiry);

/* heap.c */

/* How many of `total` rows the report takes, which it notes. */
FS_MUST_CHECK struct fs_error *fs_inquiry_rows(struct fs_inquiry *inquiry, size_t total, size_t most,
					       size_t *ret);
/* The object at the request's address. FS_GONE: none begins there. */
FS_MUST_CHECK struct fs_error *fs_inquiry_find(struct fs_inquiry *inquiry, uint32_t *ret);

/* census.c */

fs_question_fn fs_inquire_stat, fs_inquire_list;

struct fs_type_tally {
	uint64_t bytes, count;
	uint32_t type;
};

/* `tallies` has one for each type, which it sorts. Encodes the `most` largest of those with objects. */
FS_MUST_CHECK struct fs_error *fs_inquiry_tallies(struct fs_inquiry *inquiry, struct fs_type_tally *tallies,
						  size_t most, Fs__HeapTally ***ret, size_t *ret_count);

/* watch.c */
fs_question_fn fs_inquire_watch;

/* roots.c */

fs_question_fn fs_inquire_root;
/* The nearest root of an object that fs_graph_search_from_roots has reached, and the path from it. */
FS_MUST_CHECK struct fs_error *fs_inquiry_nearest_root(struct fs_inquiry *inquiry,
						       const fs_indexes *came_from, uint32_t object,
						       Fs__HeapRoot **ret);

/* path.c: `objects` lead from a root to the last. Long ones are shortened. */
FS_MUST_CHECK struct fs_error *fs_inquiry_path(struct fs_inquiry *inquiry, const uint32_t *objects,
					       size_t count, Fs__HeapRoot *root);

/* holders.c */
fs_question_fn fs_inquire_why;

/* contents.c */
fs_question_fn fs_inquire_show, fs_inquire_exceptions;
