/*
 * The stacks that the aggregator is believed to have, whose definitions need not travel again. The belief may
 * be wrong either way at no harm: the aggregator says what it misses. Zeroed, it knows none.
 */
#pragma once

#include "proto/ingest.pb-c.h"
#include "proto/message.h"

struct fs_known_stacks {
	uint64_t *slots;
};

/*
 * Writes a spooled batch without the definitions of known stacks, and with only the frames that the others
 * use. It borrows from `batch`. FS_MALFORMED: the batch is inconsistent.
 */
FS_MUST_CHECK struct fs_error *fs_known_stacks_omit(const struct fs_known_stacks *known,
						    struct fs_arena *arena, const Fs__Batch *batch,
						    Fs__Batch *ret);
/* Call with the spooled batch once it is stored. */
void fs_known_stacks_learn(struct fs_known_stacks *known, const Fs__Batch *batch);
/* Forgets all. */
void fs_known_stacks_fini(struct fs_known_stacks *known);
