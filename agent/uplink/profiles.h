/* Counts samples by workload and stack until they are sealed into a batch. Zeroed, it is empty. */
#pragma once

#include "agent/uplink/dictionary.h"
#include "proto/labels.h"

enum {
	FS_THREAD_NAME_SIZE = 16
};

struct fs_profile {
	Fs__Profile
		*message; /* its workload, period, sampler, lost and unsampled time are the caller's to set */
	FS_ARRAY(struct fs_profile_row *) rows;			   /* one for each stack and thread */
	char threads[FS_PROFILE_THREADS_MAX][FS_THREAD_NAME_SIZE]; /* as they were given */
	uint32_t thread_count;
};

struct fs_profiles {
	struct fs_arena arena; /* of this batch */
	struct fs_dictionary dictionary;
	FS_ARRAY(struct fs_dictionary_stack *) stacks; /* those that this batch has */
	struct fs_map by_workload;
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
/* For the sample that was counted last, as `stack`: any with that well-mixed key has the same stack. */
void fs_profiles_note_key(struct fs_profiles *profiles, uint64_t key, const struct fs_stack *stack);
/* As fs_profiles_add, for a stack that fs_dictionary_find has found by its key. */
FS_MUST_CHECK struct fs_error *fs_profiles_add_known(struct fs_profiles *profiles, struct fs_profile *profile,
						     const char *thread,
						     const struct fs_dictionary_alias *known,
						     uint64_t samples);
/* For the sample that was counted last: it had `used` of its thread's `size` bytes of stack in use. */
void fs_profiles_note_depth(struct fs_profiles *profiles, uint64_t used, uint64_t size);
/* Roughly what it holds, in bytes: that tells when it is time to seal. */
static inline size_t fs_profiles_size(const struct fs_profiles *profiles)
{
	return profiles->arena.used + profiles->dictionary.arena.used;
}

/* Sets the frames, stacks and profiles of `batch`, which borrows them until either of the next two. */
FS_MUST_CHECK struct fs_error *fs_profiles_export(struct fs_profiles *profiles, Fs__Batch *batch);
/* Leaves it without samples, for the next batch. It keeps its dictionary, unless that is large or out of use.
 */
void fs_profiles_restart(struct fs_profiles *profiles);
/* Leaves it empty. */
void fs_profiles_fini(struct fs_profiles *profiles);
#define fs_cleanup_profiles fs_profiles_fini
