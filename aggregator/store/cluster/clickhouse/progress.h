/*
 * How far roll-ups and retention have got, and which rows therefore answer for a range of time.
 *
 * A roll-up is computed once, and never changes. So batches lie in layers, each with roll-ups of its own. A
 * batch enters the first layer that has not closed its time, unless the roll-ups of an earlier one list it.
 * Each layer waits longer than the one before, and the last never closes.
 */
#pragma once

#include "aggregator/store/cluster/placed.h"

enum {
	FS_CH_TIERS = FS_TIER_DAYS + 1,
	FS_CH_LAST_LAYER = 3,
};

/* What one row of each tier spans. */
extern const int64_t fs_ch_spans[FS_CH_TIERS];

/* Each only grows. */
struct fs_ch_progress {
	/* Before [0], a layer takes no more batches. Before each other, that tier has all of them. */
	int64_t done[FS_CH_LAST_LAYER][FS_CH_TIERS];
	int64_t horizons[FS_CH_TIERS]; /* before which a tier's rows may be gone */
	int64_t removed;	       /* the last horizon of days that took any data */
	int64_t drops;		       /* counts up before partitions go */
};

FS_MUST_CHECK struct fs_error *fs_ch_progress_read(const struct fs_marks *marks, struct fs_ch_progress *ret);
/* Raises `field`, which lies in `progress`, there and for all aggregators. */
FS_MUST_CHECK struct fs_error *fs_ch_progress_raise(const struct fs_marks *marks,
						    const struct fs_ch_progress *progress, int64_t *field,
						    int64_t value);
/* FS_UNAVAILABLE: partitions have gone since `progress` was read, so what was read by it may lack rows. */
FS_MUST_CHECK struct fs_error *fs_ch_progress_confirm(const struct fs_marks *marks,
						      const struct fs_ch_progress *progress);

static inline int64_t fs_ch_floor(int64_t time, int64_t span)
{
	return time - time % span;
}

static inline int64_t fs_ch_ceil(int64_t time, int64_t span)
{
	return time > FS_NEVER - span ? FS_NEVER : fs_ch_floor(time + span - 1, span);
}

/* Conditions for the tables `batches` and `sums`; "" where a table has no part in it. Zeroed, it is empty. */
struct fs_ch_plan {
	struct fs_buffer batches, sums;
};

void fs_cleanup_ch_plan(struct fs_ch_plan *plan);

static inline bool fs_ch_plan_is_empty(const struct fs_ch_plan *plan)
{
	return !plan->batches.size && !plan->sums.size;
}

/* Covers since <= time < until exactly once, with the longest spans up to those of `coarsest`. */
FS_MUST_CHECK struct fs_error *fs_ch_plan(const struct fs_ch_progress *progress, int64_t since, int64_t until,
					  enum fs_tier coarsest, struct fs_ch_plan *out);
/* Appends the condition for one tier of one layer. */
void fs_ch_put_stretch(struct fs_buffer *sql, size_t layer, size_t tier, int64_t since, int64_t until);
