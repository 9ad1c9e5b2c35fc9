/* Counts exceptions by workload, type and stack until they are sealed into a batch. Zeroed, it is empty. */
#pragma once

#include "agent/redact/redactor.h"
#include "proto/ingest.pb-c.h"
#include "proto/stacks.h"

struct fs_workload_throws {
	Fs__Throws *message; /* its workload, `uncounted` and `late_processes` are the caller's to set */
	struct fs_frame_table frames;
	struct fs_map thrown; /* by type and stack */
};

struct fs_throws {
	struct fs_arena arena;
	struct fs_map by_workload;
	struct fs_buffer scratch;
	size_t counted, examples; /* entries of each kind */
};

/* Lends the entry for a workload's hash. A new one has no workload yet, and is left out if it never gets one.
 */
FS_MUST_CHECK struct fs_error *fs_throws_get(struct fs_throws *throws, const struct fs_hash *workload,
					     struct fs_workload_throws **ret);
/* `count` is 0 for a stack that only serves as an example. Past a bound on their kinds, throws go uncounted.
 * Of each kind the first message, `text`, is kept.
 */
FS_MUST_CHECK struct fs_error *fs_throws_add(struct fs_throws *throws, struct fs_workload_throws *entry,
					     const struct fs_redactor *redactor, const char *type,
					     const char *text, const struct fs_stack *stack, uint64_t count);
/* Sets the throws of `batch`, which borrows them until fs_throws_fini. */
FS_MUST_CHECK struct fs_error *fs_throws_export(struct fs_throws *throws, Fs__Batch *batch);
/* Leaves it empty. */
void fs_throws_fini(struct fs_throws *throws);
