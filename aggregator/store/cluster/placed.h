/* What the PostgreSQL half of the cluster store hands to the ClickHouse half. */
#pragma once

#include "aggregator/store/records.h"

/* A source is one workload on one host. Its ID is positive, and never given out twice. */
struct fs_placed_profile {
	int64_t source;
	const Fs__Profile *profile;
	const char **thread_names; /* in place of the profile's; "" if unknown */
};

struct fs_placed_throws {
	int64_t source;
	struct fs_delivered_throws throws; /* only those that found room */
};

/*
 * A batch with the limits applied. Its time and all IDs are settled when it first arrives, so each attempt to
 * put it gives the same rows, through any aggregator.
 */
struct fs_placed_batch {
	const Fs__Batch *batch; /* for its run, its sequence number and its host */
	int64_t time;
	/*
	 * In place of the batch's. Only those that are to be stored have a definition. Several may be the
	 * same, as one stack stands for all that found no room.
	 */
	struct fs_delivered_stack *stacks;
	struct fs_placed_profile *profiles; /* one for each of the batch's */
	struct fs_placed_throws *throws;    /* likewise */
};

struct fs_chosen_source {
	int64_t id, host_id;
	const Fs__Host *host;
	const Fs__Workload *workload;
};

/* Those that a filter's terms match, and that may have data in its range. */
struct fs_chosen_sources {
	FS_ARRAY(struct fs_chosen_source) list; /* by host_id, and then by id */
	bool is_all;				/* the terms left none out */
};

/* Numbers that all aggregators share, by name. One is 0 until it is set, which is durable on return. */
struct fs_marks {
	/* Reads `count` of them, as of one moment. */
	struct fs_error *(*get)(void *context, const char *const *names, size_t count, int64_t *ret);
	struct fs_error *(*set)(void *context, const char *name, int64_t value);
	void *context;
};
