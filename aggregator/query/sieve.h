/* Which stacks a filter's `focus` and `ignore` let through. */
#pragma once

#include "common/base/map.h"
#include "common/stack/stack.h"
#include "proto/query.pb-c.h"

/* Zeroed, with `terms` set, it is ready for use. The frames that it sees must outlive it. */
struct fs_sieve {
	const Fs__Filter *terms;
	struct fs_map verdicts; /* by the address of the frame */
};

/* Whether a pattern of each list matches. */
struct fs_matches {
	bool focused, ignored;
};

struct fs_matches fs_sieve_judge(const Fs__Filter *terms, const struct fs_frame *frame);

static inline struct fs_matches fs_matches_join(struct fs_matches one, struct fs_matches other)
{
	return (struct fs_matches){ one.focused || other.focused, one.ignored || other.ignored };
}

/* FS_USAGE: there are too many patterns, or one is bad. */
FS_MUST_CHECK struct fs_error *fs_sieve_check(const Fs__Filter *terms);
FS_MUST_CHECK struct fs_error *fs_sieve_passes(struct fs_sieve *sieve, const struct fs_stack *stack,
					       bool *ret);
void fs_sieve_fini(struct fs_sieve *sieve);
