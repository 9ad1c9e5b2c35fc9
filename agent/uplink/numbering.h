/*
 * The numbers that the aggregator has given to stacks and frames, and the short batches that use them. They
 * may be out of date at no harm: the aggregator checks what they stand for. Zeroed, it knows none.
 */
#pragma once

#include "common/base/hash_index.h"
#include "proto/ingest.pb-c.h"
#include "proto/message.h"

struct fs_numbering {
	uint32_t edition;
	struct fs_hash_index numbers; /* of both kinds */
};

/* A batch as it goes, and the hashes of the stacks and frames that it spells out. */
struct fs_spelling {
	Fs__Batch *batch; /* one of these two is NULL */
	Fs__ShortBatch *short_batch;
	struct fs_hash *stacks, *frames;
	size_t stack_count, frame_count;
};

/* Each stack of `batch` has its hash, and a definition if it needs one. The result borrows from it. */
FS_MUST_CHECK struct fs_error *fs_numbering_spell(const struct fs_numbering *numbering,
						  struct fs_arena *arena, const Fs__Batch *batch,
						  struct fs_spelling *ret);
/* `numbers` is the answer to `spelling`. */
void fs_numbering_learn(struct fs_numbering *numbering, const struct fs_spelling *spelling,
			const Fs__Numbers *numbers);
/* Forgets all. */
void fs_numbering_fini(struct fs_numbering *numbering);
