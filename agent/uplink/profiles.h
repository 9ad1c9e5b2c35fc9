/* Counts samples by workload and stack until they are sealed into a batch. Zeroed, it is empty. */
#pragma once

#include "proto/ingest.pb-c.h"
#include "proto/labels.h"
#include "proto/stacks.h"

enum {
	FS_THREAD_NAME_SIZE = 16
};

struct fs_profile {
	Fs__Profile
		*message; /* its workload, period, sampler, lost and unsampled time are the caller's to set */
	struct fs_map rows;					   /* by stack hash and thread */
	char threads[FS_PROFILE_THREADS_MAX][FS_THREAD_NAME_SIZE]; /* as they were given */
	uint32_t thread_count;
};

struct fs_profiles {
	struct fs_arena arena; /* `used` tells when it is time to seal */
	struct fs_frame_table frames;
	FS_ARRAY(Fs__StackEntry *) stacks;
	struct fs_map stack_indices;
	struct fs_map by_workload;
	struct fs_buffer scratch;
	struct fs_profile_row *last;
	struct fs_hash last_stack;		 /* of the sample that was counted last */
	FS_ARRAY(Fs__LastMinute *) last_minutes; /* the caller adds them, from `arena` */
};

/* Lends the profile for a workload's hash. A new one has no workload yet, and is left out if it never gets
 * one. */
FS_MUST_CHECK struct fs_error *fs_profiles_get(struct fs_profiles *profiles, const struct fs_hash *workload,
					       struct fs_profile **ret);
/* Counts samples of one stack. It is copied if it is new. `thread` is a name of any bytes, or "". */
FS_MUST_CHECK struct fs_error *fs_profiles_add(struct fs_profiles *profiles, struct fs_profile *profile,
					       const char *thread, const struct fs_stack *stack,
					       uint64_t samples);
/* For the sample that was counted last: it had `used` of its thread's `size` bytes of stack in use. */
void fs_profiles_note_depth(struct fs_profiles *profiles, uint64_t used, uint64_t size);
/* Sets the frames, stacks and profiles of `batch`, which borrows them until fs_profiles_fini. */
FS_MUST_CHECK struct fs_error *fs_profiles_export(struct fs_profiles *profiles, Fs__Batch *batch);
/* Leaves it empty. */
void fs_profiles_fini(struct fs_profiles *profiles);
#define fs_cleanup_profiles fs_profiles_fini
