/* What `threads` takes from the heap: a runtime's variables, the objects on each stack, and pending awaits.
 */
#pragma once

#include "agent/inspect/heap/visit.h"

/* Zeroed, it is empty. It must not move. */
struct fs_thread_heap {
	struct fs_heap_visit visit;
	bool is_read;
	const char *failure; /* why there are no variables; may be NULL */

	/* Private. */
	FS_ARRAY(struct fs_thread_finds) finds;
	FS_ARRAY(uint64_t) sought;
	fs_heap_awaits awaits;
};
void fs_cleanup_thread_heap(struct fs_thread_heap *heap);

/*
 * If the request needs the heap, reads that, and takes the snapshot in the same pause. `subject` is NULL for
 * a core. Where only variables are wanted, a failure is no error.
 */
FS_MUST_CHECK struct fs_error *fs_thread_heap_read(struct fs_thread_heap *heap,
						   const struct fs_inspection *inspection,
						   struct fs_subject *subject, struct fs_snapshot *snapshot);
/* Adds it to a message that has its threads, with their stacks. Its notes are then the visit's. */
FS_MUST_CHECK struct fs_error *fs_thread_heap_add(struct fs_thread_heap *heap, Fs__Snapshot *message);
