/* Reading a process's heap through its runtime's plug-in: in one pause, or from a core. */
#pragma once

#include "agent/inspect/snapshot.h"
#include "agent/runtime/heap_reader.h"

#define FS_HEAP_PAUSE_DEFAULT (2 * FS_SECOND)

/* Set the first group, and zero the rest. It must not move. */
struct fs_heap_visit {
	const struct fs_inspection *inspection;
	struct fs_snapshot *snapshot; /* for a core it has only its remains, which are open */
	struct fs_subject *subject;   /* NULL for a core */
	int64_t max_pause;	      /* 0 for the default */
	bool keeps_stacks;	      /* even though no roots are read */
	/* Each may be NULL. The first comes after the rehearsal, and the last after the heap has been read.
	 */
	struct fs_error *(*before_pause)(struct fs_heap_visit *visit);
	struct fs_error *(*before_reading)(struct fs_heap_visit *visit);
	struct fs_error *(*after_reading)(struct fs_heap_visit *visit);
	void *context;

	struct fs_heap heap; /* the caller sets its depth and sieve */
	struct fs_heap_subject view;
	const char *runtime;
	const struct fs_heap_ops *ops;
	void *reader;
	int64_t longest_pause;
	unsigned pauses;

	/* Private. */
	size_t position; /* of the plug-in */
	int memory;
	pid_t bulk_reader;
	FS_ARRAY(struct fs_heap_thread) threads;
};

/* Whether a plug-in that applies can name the variables of its frames. The mappings must be loaded. */
bool fs_heap_visit_has_variables(const struct fs_remains *remains);
/* Pauses nothing. With `native`, it is the heap of the last plug-in that applies; else that of the first. */
FS_MUST_CHECK struct fs_error *fs_heap_visit_open(struct fs_heap_visit *visit, bool native);
/*
 * Reads the heap anew, and takes the snapshot of the same moment. The process runs again on any return.
 * FS_LIMIT: the pause would take, or took, too long.
 */
FS_MUST_CHECK struct fs_error *fs_heap_visit_read(struct fs_heap_visit *visit);
void fs_heap_visit_close(struct fs_heap_visit *visit);
#define fs_cleanup_heap_visit fs_heap_visit_close

/* Clean text that lasts as long as the visit. */
FS_MUST_CHECK struct fs_error *fs_heap_visit_type(struct fs_heap_visit *visit, uint32_t type,
						  const char **ret);
FS_MUST_CHECK struct fs_error *fs_heap_visit_object(struct fs_heap_visit *visit, uint32_t object,
						    Fs__HeapObject **ret);
