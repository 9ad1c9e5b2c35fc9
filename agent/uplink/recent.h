/* Which process each sample of the last minute came from, so that a crash can show what its own was doing. */
#pragma once

#include <sys/types.h>

#include "common/base/arena.h"
#include "common/base/array.h"
#include "common/base/hash.h"
#include "proto/ingest.pb-c.h"

struct fs_recent_sample {
	struct fs_hash stack;
	int64_t time;
	pid_t pid;
};

/* Zeroed, it is empty. */
struct fs_recent_samples {
	FS_ARRAY(struct fs_recent_sample) all; /* oldest first */
	int64_t whole_since;		       /* older ones have been dropped */
};

/* Times are on the boot clock, and do not go back. At a high rate less than a minute is kept. */
void fs_recent_add(struct fs_recent_samples *recent, pid_t pid, int64_t time, const struct fs_hash *stack);
/* Sets the span, stacks and counts of `out`, which live in `arena`, for a process that lived between those
 * times. */
FS_MUST_CHECK struct fs_error *fs_recent_summarise(const struct fs_recent_samples *recent, pid_t pid,
						   int64_t started, int64_t died, struct fs_arena *arena,
						   Fs__LastMinute *out);
void fs_recent_fini(struct fs_recent_samples *recent);
