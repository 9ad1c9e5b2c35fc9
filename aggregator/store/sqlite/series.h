/* Which series a query of profiles reads, and over what time. */
#pragma once

#include "aggregator/store/sqlite/long_read.h"

struct fs_series {
	int64_t id, source, host, workload;
	struct fs_profile_slice slice; /* without its step, its rows and its host's number */
};

typedef FS_ARRAY(struct fs_series) fs_series_list;

/*
 * Begins `read`, and lists them by host. Their range is that of *ret_thinning. `slicing` may be NULL, and
 * then their slices have no times.
 */
FS_MUST_CHECK struct fs_error *fs_sqlite_choose_series(struct fs_long_read *read,
						       const struct fs_filter *filter,
						       const struct fs_slicing *slicing,
						       struct fs_arena *arena,
						       struct fs_thinning *ret_thinning, fs_series_list *out);
/* False if the series has nothing in that step. */
bool fs_series_bound_step(const struct fs_series *series, const struct fs_thinning *thinning,
			  const struct fs_slicing *slicing, size_t step, int64_t *ret_since,
			  int64_t *ret_until);
