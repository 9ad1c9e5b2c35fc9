/*
 * The ClickHouse half of the cluster store: samples, stacks, depths and throws. Every function is
 * thread-safe. Those that bear the name of one in store.h have its contract. While ClickHouse is known to be
 * down they fail at once, with FS_UNAVAILABLE and an error that names it.
 */
#pragma once

#include "aggregator/store/cluster/placed.h"
#include "aggregator/store/store.h"

struct fs_clickhouse;

/* Checks the settings, and needs no server. `marks` outlives it. */
FS_MUST_CHECK struct fs_error *fs_clickhouse_open(const struct fs_clickhouse_settings *settings,
						  const struct fs_marks *marks, struct fs_clickhouse **ret);
void fs_clickhouse_close(struct fs_clickhouse *clickhouse); /* accepts NULL */
FS_DEFINE_CLEANUP(clickhouse, fs_clickhouse_close)
/* Creates or migrates, while no other aggregator does. It has succeeded before any below is called. */
FS_MUST_CHECK struct fs_error *fs_clickhouse_migrate(struct fs_clickhouse *clickhouse);
/* Whether every shard can take a block. Asked every few seconds, for /healthz. */
FS_MUST_CHECK struct fs_error *fs_clickhouse_check(struct fs_clickhouse *clickhouse);

/* Sets `known`, one for each stack of the delivery. */
FS_MUST_CHECK struct fs_error *fs_clickhouse_find_stacks(struct fs_clickhouse *clickhouse,
							 const struct fs_delivery *delivery, bool *known);
FS_MUST_CHECK struct fs_error *fs_clickhouse_read_stack(struct fs_clickhouse *clickhouse,
							const struct fs_hash *hash, struct fs_arena *arena,
							struct fs_stack *ret);
/* Returns once it is stored with a quorum. It counts once, however often and wherever it is put. */
FS_MUST_CHECK struct fs_error *fs_clickhouse_put(struct fs_clickhouse *clickhouse,
						 const struct fs_placed_batch *placed);

/* These two are called by one aggregator at a time, which may change between any two calls. */
FS_MUST_CHECK struct fs_error *fs_clickhouse_maintain(struct fs_clickhouse *clickhouse, int64_t now,
						      bool *ret_more);
FS_MUST_CHECK struct fs_error *fs_clickhouse_expire(struct fs_clickhouse *clickhouse,
						    const struct fs_horizons *horizons,
						    bool keeps_throw_sites, bool *ret_more);

/* Sets all but `deaths_removed` and `alerts_removed`, as do the next three. */
FS_MUST_CHECK struct fs_error *fs_clickhouse_get_thinning(struct fs_clickhouse *clickhouse,
							  const struct fs_filter *filter,
							  struct fs_thinning *ret);
/* `sources` stand for the filter's terms. `slicing` may be NULL. */
FS_MUST_CHECK struct fs_error *fs_clickhouse_merge_profiles(
	struct fs_clickhouse *clickhouse, const struct fs_filter *filter,
	const struct fs_chosen_sources *sources, bool with_depths, const struct fs_slicing *slicing,
	struct fs_arena *arena, struct fs_merged_profile *out);
FS_MUST_CHECK struct fs_error *fs_clickhouse_sum_profiles(struct fs_clickhouse *clickhouse,
							  const struct fs_filter *filter,
							  const struct fs_chosen_sources *sources,
							  const struct fs_slicing *steps,
							  fs_sums_visitor *visit, void *context,
							  struct fs_summed_profile *out);
FS_MUST_CHECK struct fs_error *fs_clickhouse_list_throws(struct fs_clickhouse *clickhouse,
							 const struct fs_filter *filter,
							 const struct fs_chosen_sources *sources,
							 struct fs_arena *arena,
							 struct fs_throw_records *out);
/* The time of the source's first batch of samples at or after `time`; 0 if there is none. */
FS_MUST_CHECK struct fs_error *fs_clickhouse_next_profile(struct fs_clickhouse *clickhouse, int64_t source,
							  int64_t time, int64_t *ret);
FS_MUST_CHECK struct fs_error *fs_clickhouse_visit_frames(struct fs_clickhouse *clickhouse,
							  fs_frame_visitor *visit, void *context);
/* `site` lasts only for the call. */
typedef struct fs_error *fs_site_visitor(void *context, const struct fs_throw_site *site);
FS_MUST_CHECK struct fs_error *fs_clickhouse_visit_sites(struct fs_clickhouse *clickhouse,
							 fs_site_visitor *visit, void *context);

struct fs_db;

/*
 * One step of copying an SQLite store, which is in a read transaction and keeps its IDs of sources. It goes
 * on from where any earlier call has left off. The two numbers tell how far it is.
 */
FS_MUST_CHECK struct fs_error *fs_clickhouse_copy(struct fs_clickhouse *clickhouse, struct fs_db *sqlite,
						  uint64_t *ret_done, uint64_t *ret_total, bool *ret_more);
