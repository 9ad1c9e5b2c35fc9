/* What a DiffRequest compares. */
#pragma once

#include "aggregator/query/query.h"

/* Both filters have times that count from the epoch. */
struct fs_pair {
	const char *service; /* "" unless the sides have one and the same */
	Fs__Filter *base, *latest;
};

typedef FS_ARRAY(struct fs_pair) fs_pairs;

/* `query` is of the request's filter. Explains in its scope why there is no pair. */
FS_MUST_CHECK struct fs_error *fs_query_pairs(const struct fs_query *query, const Fs__DiffRequest *request,
					      fs_pairs *out);
