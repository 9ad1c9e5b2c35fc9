/*
 * A fleet's batches, made from stacks that record.py has taken from real servers. Host N runs service
 * N % fs_load_service_count, and a batch depends only on its host, its sequence number and its interval.
 * For one thread.
 */
#pragma once

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "proto/ingest.pb-c.h"
#include "proto/message.h"

/* The reference host has 8 cores that are 30% busy, and an agent at its defaults. */
#define FS_LOAD_FLUSH (10 * FS_SECOND)
enum {
	FS_LOAD_HZ = 19,
	FS_LOAD_SAMPLES = 456, /* in one flush */
};

struct fs_load;

/* `dir` is what record.py has written. */
FS_MUST_CHECK struct fs_error *fs_load_open(const char *dir, struct fs_load **ret);
void fs_load_close(struct fs_load *load); /* accepts NULL */
FS_DEFINE_CLEANUP(load, fs_load_close)

size_t fs_load_service_count(const struct fs_load *load);
/* Appends a Markdown table of the recordings and their tails. */
void fs_load_describe(const struct fs_load *load, struct fs_buffer *out);

/* What a host has to send. It lives in the arena that made it, and borrows from the load. */
struct fs_load_batch {
	Fs__Batch message;
	Fs__AgentStatus status;
	uint32_t host;
	uint64_t *ranks;	/* for each of the message's stacks: its number within the host's service */
	struct fs_hash *hashes; /* likewise */
};

/*
 * The samples of the `interval` that ends at `sealed`, which is borrowed. Stacks have only their hashes.
 * `sequence` starts at 1. The host's run is always the same, so a number must not come twice.
 */
FS_MUST_CHECK struct fs_error *fs_load_make(struct fs_load *load, uint32_t host, uint64_t sequence,
					    int64_t interval, Fs__Clocks *sealed, struct fs_arena *arena,
					    struct fs_load_batch *ret);
/*
 * Gives definitions to the stacks for which `wanted` is true, or to all if it is NULL, and takes them from
 * the others. With `keeps_hashes` that is the form of a spool file; without, that of the wire.
 */
FS_MUST_CHECK struct fs_error *fs_load_define(struct fs_load *load, struct fs_load_batch *batch,
					      const bool *wanted, bool keeps_hashes, struct fs_arena *arena);
