/*
 * What the files of this folder share. Each function runs inside its caller's transaction. Those that bear
 * the name of one in store.h have its contract. Each section names the file that owns it.
 */
#pragma once

#include "aggregator/store/sqlite/counts.h"
#include "aggregator/store/sqlite/database.h"
#include "aggregator/store/store.h"

/* schema.c. Runs its own transaction. */
FS_MUST_CHECK struct fs_error *fs_sqlite_migrate(struct fs_db *db);

/* batches.c: each is stored once. */
FS_MUST_CHECK struct fs_error *fs_sqlite_put(struct fs_db *db, const struct fs_delivery *delivery,
					     struct fs_receipt *receipt);

/* hosts.c: hosts, their agents, and sources. */
/* Notes that the host has called. */
FS_MUST_CHECK struct fs_error *fs_sqlite_touch_host(struct fs_db *db, const Fs__Host *host,
						    const struct fs_delivery *delivery, int64_t *ret_id);
FS_MUST_CHECK struct fs_error *fs_sqlite_put_status(struct fs_db *db, const struct fs_delivery *delivery);
FS_MUST_CHECK struct fs_error *fs_sqlite_put_dropped(struct fs_db *db, int64_t host,
						     const Fs__Dropped *dropped);
FS_MUST_CHECK struct fs_error *fs_sqlite_list_hosts(struct fs_db *db, struct fs_arena *arena,
						    fs_host_records *out);
FS_MUST_CHECK struct fs_error *fs_sqlite_intern_source(struct fs_db *db, int64_t host,
						       const Fs__Workload *workload, int64_t *ret_id);
FS_MUST_CHECK struct fs_error *fs_sqlite_list_sources(struct fs_db *db, struct fs_arena *arena,
						      fs_sources *out);

struct fs_matched_source {
	int64_t host_id;
	Fs__Host *host;
	const Fs__Workload *workload;
	bool matches;
};

/* Remembers which sources a filter matches. Zeroed, with the first three fields set, it is ready for use. */
struct fs_source_matcher {
	struct fs_db *db;
	const Fs__Filter *terms;
	struct fs_arena *arena;
	struct fs_map by_id;
};

void fs_cleanup_source_matcher(struct fs_source_matcher *matcher);
/* Lends the source, or gives NULL if the filter does not match it. */
FS_MUST_CHECK struct fs_error *fs_sqlite_match_source(struct fs_source_matcher *matcher, int64_t id,
						      const struct fs_matched_source **ret);

/* stacks.c: frames and stacks, each stored once. */
/* Sets `ids`, one for each stack of the delivery, or else the receipt's `missing`, and then stores nothing.
 */
FS_MUST_CHECK struct fs_error *fs_sqlite_intern_stacks(struct fs_db *db, const struct fs_delivery *delivery,
						       int64_t *ids, struct fs_receipt *receipt);
/* `frames` remembers those that were read before, by ID. */
FS_MUST_CHECK struct fs_error *fs_sqlite_read_stack(struct fs_db *db, uint64_t id, struct fs_map *frames,
						    struct fs_arena *arena, struct fs_stack *ret);

/* rollups.c: a series' counts, by batch and summed over longer spans. */
FS_MUST_CHECK struct fs_error *fs_sqlite_put_counts(struct fs_db *db, int64_t series, int64_t time,
						    struct fs_counts *counts);
/* Adds the counts of since <= time < until to `out`, from the fewest rows that cover them. */
FS_MUST_CHECK struct fs_error *fs_sqlite_read_counts(struct fs_db *db, int64_t series, int64_t since,
						     int64_t until, struct fs_arena *arena,
						     struct fs_counts *out);
FS_MUST_CHECK struct fs_error *fs_sqlite_maintain(struct fs_db *db, int64_t now, bool *ret_more);

/* profiles.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_put_profile(struct fs_db *db, int64_t host,
						     const Fs__Profile *profile, const int64_t *stack_ids,
						     int64_t time);
FS_MUST_CHECK struct fs_error *fs_sqlite_merge_profiles(struct fs_db *db, const struct fs_filter *filter,
							struct fs_arena *arena,
							struct fs_merged_profile *out);

/* crashes.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_put_crash(struct fs_db *db, int64_t host,
						   const struct fs_delivery *delivery,
						   const struct fs_delivered_crash *crash,
						   struct fs_receipt *receipt);
FS_MUST_CHECK struct fs_error *fs_sqlite_list_signatures(struct fs_db *db, const struct fs_filter *filter,
							 const char *prefix, struct fs_arena *arena,
							 fs_signatures *out);
FS_MUST_CHECK struct fs_error *fs_sqlite_get_occurrence(struct fs_db *db, const struct fs_filter *filter,
							const char *id, struct fs_arena *arena,
							Fs__Occurrence **ret);

/* outbox.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_put_alert(struct fs_db *db, const char *channel, int64_t signature,
						   const Fs__Alert *alert);
FS_MUST_CHECK struct fs_error *fs_sqlite_next_alert(struct fs_db *db, const char *channel, int64_t now,
						    struct fs_arena *arena, struct fs_pending_alert *ret,
						    int64_t *ret_due);
FS_MUST_CHECK struct fs_error *fs_sqlite_record_attempt(struct fs_db *db, const char *alert_id,
							const struct fs_alert_attempt *attempt);
FS_MUST_CHECK struct fs_error *fs_sqlite_adopt_alerts(struct fs_db *db, const struct fs_strings *channels,
						      size_t *ret_count);
