/*
 * What the files of this folder share. Each function runs inside its caller's transaction. Those that bear
 * the name of one in store.h have its contract. Each section names the file that owns it.
 */
#pragma once

#include "aggregator/store/sql/tables.h"
#include "aggregator/store/sqlite/counts.h"
#include "aggregator/store/sqlite/readers.h"

/* schema.c. Runs its own transaction. */
FS_MUST_CHECK struct fs_error *fs_sqlite_migrate(struct fs_db *db);
/* Refuses another program's database, and a later version. */
FS_MUST_CHECK struct fs_error *fs_sqlite_check_version(struct fs_db *db, int64_t *ret_version);

/* backup.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_backup(const char *data_dir, const char *to);
bool fs_sqlite_owns_file(const char *name);

/* thinned.c: what retention has done. */
#define FS_MARK_UNUSED "unused"	      /* some stacks may be */
#define FS_MARK_REMOVALS "removals"   /* counts those of a series' days */
#define FS_MARK_FREED_IDS "freed_ids" /* counts those of the highest series, whose ID the next one gets */
FS_MUST_CHECK struct fs_error *fs_sqlite_resolution_at(struct fs_db *db, int64_t time, int64_t *ret);
FS_MUST_CHECK struct fs_error *fs_sqlite_get_thinning(struct fs_db *db, const struct fs_filter *filter,
						      struct fs_thinning *ret);

/* batches.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_put(struct fs_db *db, const struct fs_delivery *delivery,
					     struct fs_receipt *receipt);

/* stacks.c: frames and stacks, each stored once. */
/* Sets `ids`, one for each stack of the delivery, to 0 for a new one. Fills the receipt's `missing`. */
FS_MUST_CHECK struct fs_error *fs_sqlite_find_stacks(struct fs_db *db, const struct fs_delivery *delivery,
						     int64_t *ids, struct fs_receipt *receipt);
/* Stores those that were not found, and sets their `ids`. */
FS_MUST_CHECK struct fs_error *fs_sqlite_add_stacks(const struct fs_arrival *arrival, int64_t *ids);
/* For one that has its definition. */
FS_MUST_CHECK struct fs_error *fs_sqlite_intern_stack(struct fs_db *db,
						      const struct fs_delivered_stack *stack,
						      int64_t *ret_id);
/* `frames` remembers those that were read before, by ID. */
FS_MUST_CHECK struct fs_error *fs_sqlite_read_stack(struct fs_db *db, uint64_t id, struct fs_map *frames,
						    struct fs_arena *arena, struct fs_stack *ret);
/* As in struct fs_definitions. */
FS_MUST_CHECK struct fs_error *fs_sqlite_read_numbered_stack(struct fs_db *db, uint32_t id,
							     struct fs_numbered_stack *out);
FS_MUST_CHECK struct fs_error *fs_sqlite_read_frame(struct fs_db *db, uint32_t id, struct fs_arena *arena,
						    struct fs_frame **ret);
FS_MUST_CHECK struct fs_error *fs_sqlite_visit_frames(struct fs_db *db, fs_frame_visitor *visit,
						      void *context);

/* rollups.c: a series' counts, by batch and summed over longer spans. */
enum {
	FS_SPAN_COUNT = 3
};
/* Each divides the next. */
extern const int64_t fs_rollup_spans[FS_SPAN_COUNT];
FS_MUST_CHECK struct fs_error *fs_sqlite_put_counts(struct fs_db *db, int64_t series, int64_t time,
						    struct fs_counts *counts);
/* Adds the counts of since <= time < until to `out`, from the fewest rows that cover them. */
FS_MUST_CHECK struct fs_error *fs_sqlite_read_counts(struct fs_db *db, int64_t series, int64_t since,
						     int64_t until, struct fs_arena *arena,
						     struct fs_counts *out);
/* Shows those rows as they are packed. An error of the visitor's means that a row is damaged. */
typedef struct fs_error *fs_counts_visitor(void *context, const void *data, size_t size);
FS_MUST_CHECK struct fs_error *fs_sqlite_visit_counts(struct fs_db *db, int64_t series, int64_t since,
						      int64_t until, fs_counts_visitor *visit, void *context);

struct fs_rollup {
	int64_t series;
	struct fs_buffer packed;
};

/* Some roll-ups of one stretch of time, which are summed and not yet stored. Zeroed, it is empty. */
struct fs_rollups {
	int64_t end, span;   /* both 0 if none was due */
	int64_t last_sample; /* the highest row ID at that moment */
	bool more;
	struct fs_map by_series;
};

void fs_cleanup_rollups(struct fs_rollups *rollups);
/* Only reads, so that ingestion goes on. Until they are stored, nothing but batches may be written. */
FS_MUST_CHECK struct fs_error *fs_sqlite_sum_rollups(struct fs_db *db, int64_t now, struct fs_rollups *out);
FS_MUST_CHECK struct fs_error *fs_sqlite_put_rollups(struct fs_db *db, struct fs_rollups *rollups);
/* Both at once, for one step of those that end by `until`. */
FS_MUST_CHECK struct fs_error *fs_sqlite_build_rollups(struct fs_db *db, int64_t until, bool *ret_more);

/* profiles.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_put_profile(const struct fs_arrival *arrival, int64_t source,
						     const Fs__Profile *profile, const int64_t *stack_ids);
/* The time of the source's first batch at or after `time`; 0 if there is none. */
FS_MUST_CHECK struct fs_error *fs_sqlite_next_profile(struct fs_db *db, int64_t source, int64_t time,
						      int64_t *ret);
/* `slicing` may be NULL. */
FS_MUST_CHECK struct fs_error *fs_sqlite_merge_profiles(struct fs_db *db, const struct fs_filter *filter,
							bool with_depths, const struct fs_slicing *slicing,
							struct fs_arena *arena,
							struct fs_merged_profile *out);

/* sums.c. It may take more connections from `readers`. */
FS_MUST_CHECK struct fs_error *fs_sqlite_sum_profiles(struct fs_db *db, struct fs_readers *readers,
						      const struct fs_filter *filter,
						      const struct fs_slicing *steps, fs_sums_visitor *visit,
						      void *context, struct fs_arena *arena,
						      struct fs_summed_profile *out);

/* depths.c: the stacks that come closest to overflowing, and the warning of it. */
FS_MUST_CHECK struct fs_error *fs_sqlite_put_depths(const struct fs_arrival *arrival, int64_t source,
						    const Fs__Profile *profile, const int64_t *stack_ids);
/* Leaves the deepest few of those that end at `end`. */
FS_MUST_CHECK struct fs_error *fs_sqlite_trim_depths(struct fs_db *db, int64_t source, int64_t end);

/* throws.c */
/* From a row of `throw_sites` that starts with these. `frames` is as for fs_sqlite_read_stack. */
#define FS_SITE_COLUMNS "id, type, text, stack, repeats"
FS_MUST_CHECK struct fs_error *fs_sqlite_decode_site(const struct fs_rows *rows, struct fs_map *frames,
						     struct fs_arena *arena, struct fs_throw_site *ret);
FS_MUST_CHECK struct fs_error *fs_sqlite_put_throws(const struct fs_arrival *arrival,
						    const struct fs_delivered_throws *throws);
FS_MUST_CHECK struct fs_error *fs_sqlite_list_throws(struct fs_db *db, const struct fs_filter *filter,
						     struct fs_arena *arena, struct fs_throw_records *out);
FS_MUST_CHECK struct fs_error *fs_sqlite_recall_throws(struct fs_db *db, fs_throw_identifier *identify,
						       const void *context);
