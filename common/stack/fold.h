/* Folding: a run of a repeating cycle of frames becomes the cycle and a count. */
#pragma once

#include "common/base/array.h"
#include "common/base/error.h"

enum {
	FS_CYCLE_MAX = 64, /* frames in the longest cycle that is found */
	FS_REPEAT_MIN = 3, /* fewer repeats read better spelled out */
	FS_FOLD_NESTING_MAX = 16,
};

/* Frames [start, start + length) of a folded stack stand `repeat` times in a row. */
struct fs_fold {
	uint32_t start, length;
	uint64_t repeat;
};

/* Zeroed, it is ready for use. Using it again saves allocations. */
struct fs_folding {
	FS_ARRAY(uint32_t) kept; /* positions of the input that remain: of each run, its first round */
	/* Over `kept`, by start. A fold inside the cycle of another follows that one. */
	FS_ARRAY(struct fs_fold) folds;
};

/* Frames with equal keys are the same frame. */
FS_MUST_CHECK struct fs_error *fs_fold(const uint64_t *keys, size_t count, struct fs_folding *out);
/*
 * Takes the folding of `keys` further, to cycles of up to FS_CYCLE_MAX frames once their inner runs are
 * folded. Rounds are alike only if their inner counts are, so every count stays true. Profiles do without
 * this, as their stacks must hash as they always did.
 */
FS_MUST_CHECK struct fs_error *fs_fold_outer_cycles(const uint64_t *keys, struct fs_folding *folding);
void fs_folding_fini(struct fs_folding *folding);
#define fs_cleanup_folding fs_folding_fini

/* A key for something that consists of parts, in order. Start with 0. */
static inline uint64_t fs_fold_mix(uint64_t key, uint64_t part)
{
	key = (key ^ part) * UINT64_C(0x9e3779b97f4a7c15) + 1;
	return key ^ key >> 29;
}

/* Whether folds from outside lie within `frame_count` frames, in order and properly nested. */
bool fs_folds_are_valid(const struct fs_fold *folds, size_t count, size_t frame_count);
/* How often the frame at `position` stands in the unfolded stack. Saturates. */
uint64_t fs_folds_multiplicity(const struct fs_fold *folds, size_t count, size_t position);
