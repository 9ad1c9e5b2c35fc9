/* What one batch adds to a shard, on its way into a block. */
#pragma once

#include "aggregator/store/cluster/clickhouse/internal.h"

struct fs_ch_entry {
	const char *name; /* of its thread, or its type */
	uint64_t stack, count;
	const uint64_t *peaks;
	size_t peak_count;
};

struct fs_ch_depth {
	uint64_t stack, used, size;
};

/* The counts of one source at one time. Zeroed, it is empty. */
struct fs_ch_counts {
	enum fs_ch_kind kind;
	int64_t source;
	uint64_t period;
	const char *sampler;
	int64_t first_time, last_time; /* 0 for the parcel's time */
	uint64_t lost;
	int64_t unsampled;
	FS_ARRAY(struct fs_ch_entry) entries;
	FS_ARRAY(struct fs_ch_depth) depths;
};

void fs_cleanup_ch_counts(struct fs_ch_counts *counts);

struct fs_ch_needed_stack {
	uint64_t id;
	const struct fs_stack *definition; /* NULL if the shard has it from an earlier epoch */
};

/* Set the time and the identity, and zero the rest. */
struct fs_ch_parcel {
	struct fs_ch_errand errand;
	int64_t time;
	uint64_t identity;

	struct fs_buffer rows; /* for `batches`, each without its layer */
	FS_ARRAY(size_t) ends; /* of those */
	fs_ch_numbers sources; /* of those */
	size_t pieces;
	fs_ch_numbers summed; /* the sources whose rows of an earlier attempt are in a roll-up */
	FS_ARRAY(struct fs_ch_needed_stack) stacks;
	FS_ARRAY(const struct fs_delivered_throw *) sites;

	size_t layer;
	bool is_stored;
};

void fs_cleanup_ch_parcel(struct fs_ch_parcel *parcel);
/* Sorts the entries. */
FS_MUST_CHECK struct fs_error *fs_ch_parcel_add(struct fs_ch_parcel *parcel, struct fs_ch_counts *counts);
/* Borrows from `placed`. */
FS_MUST_CHECK struct fs_error *fs_ch_parcel_fill(struct fs_ch_parcel *parcel, const struct fs_ch_shard *shard,
						 const struct fs_placed_batch *placed);

/* Stores a list of parcels on a shard, as one block: an fs_ch_work. */
FS_MUST_CHECK struct fs_error *fs_ch_store_block(void *shard, struct fs_ch_errand *first);
