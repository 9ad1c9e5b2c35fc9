/*
 * The numbers by which agents refer to stacks and frames. One lexicon serves them all, so an agent adds
 * nothing to it that another has sent. It is only in memory, and starts a new edition when it is full.
 * Thread-safe.
 */
#pragma once

#include "aggregator/store/records.h"
#include "common/base/hash_index.h"

/* Zeroed, it is empty. */
struct fs_lexicon {
	pthread_mutex_t mutex;
	size_t stacks_max; /* 0 for the default */
	uint32_t edition;
	struct fs_hash_index stack_numbers, frame_numbers;
	FS_ARRAY(struct fs_hash) stacks; /* these two by number, from 1 */
	FS_ARRAY(struct fs_lexicon_frame) frames;
	struct fs_arena packed_frames;
};

/*
 * The batch that `short_batch` stands for, which borrows from it. Its own stacks and frames come first. *ret
 * is NULL if its numbers do not mean here what its sender takes them to. FS_MALFORMED or FS_LIMIT: as for any
 * batch.
 */
FS_MUST_CHECK struct fs_error *fs_lexicon_expand(struct fs_lexicon *lexicon, struct fs_arena *arena,
						 const Fs__ShortBatch *short_batch, Fs__Batch **ret);
/* Numbers the first so many stacks and frames of a delivery that is stored. Some may get 0, which is none. */
FS_MUST_CHECK struct fs_error *fs_lexicon_number(struct fs_lexicon *lexicon, struct fs_arena *arena,
						 const struct fs_delivery *delivery, size_t stack_count,
						 size_t frame_count, Fs__Numbers *out);
void fs_lexicon_fini(struct fs_lexicon *lexicon);
