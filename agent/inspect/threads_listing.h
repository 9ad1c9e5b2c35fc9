/* The remains of a process, live or from a core, as a Snapshot. */
#pragma once

#include "agent/inspect/heap/threads.h"
#include "agent/inspect/waits.h"

/* Set the first group of fields, and zero the rest. */
struct fs_listing {
	const struct fs_inspection *inspection;
	struct fs_remains *remains;
	struct fs_memory now; /* all the memory of a live process; not set for a core */
	int proc;	      /* likewise its directory, or else -1 */
	bool is_32_bit;
	struct fs_thread_heap *heap;

	Fs__Snapshot *snapshot;
	struct fs_waiter *waiters; /* one for each thread */
	fs_notes notes;
};
void fs_cleanup_listing(struct fs_listing *listing);

/* Makes the snapshot and the waiters, with each thread's ID and name. The caller adds what else it knows. */
FS_MUST_CHECK struct fs_error *fs_listing_begin(struct fs_listing *listing);
/* Adds the waits, the stacks, the variables and what the heap has. */
FS_MUST_CHECK struct fs_error *fs_listing_fill(struct fs_listing *listing);
FS_MUST_CHECK FS_PRINTF(2, 3) struct fs_error *fs_listing_note(struct fs_listing *listing, const char *format,
							       ...);
FS_MUST_CHECK struct fs_error *fs_listing_emit(struct fs_listing *listing);

/* As fs_inspect_threads, for a request that names a core. */
FS_MUST_CHECK struct fs_error *fs_list_core(struct fs_inspection *inspection);
/* Close the remains after a failure too. */
FS_MUST_CHECK struct fs_error *fs_open_requested_core(const struct fs_inspection *inspection,
						      struct fs_remains *remains);
/* As the thread's own PID namespace numbers it. */
pid_t fs_inner_tid_in_core(const struct fs_remains *remains, const struct fs_capture_thread *thread);
