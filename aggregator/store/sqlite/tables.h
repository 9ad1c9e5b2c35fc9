/*
 * What the files of this folder share. Each function runs inside its caller's transaction. Those that bear
 * the name of one in store.h have its contract. Each section names the file that owns it.
 */
#pragma once

#include "aggregator/store/sqlite/counts.h"
#include "aggregator/store/sqlite/database.h"
#include "aggregator/store/store.h"

/* A delivery on its way in. */
struct fs_arrival {
	struct fs_db *db;
	const struct fs_delivery *delivery;
	struct fs_receipt *receipt;
	int64_t host;
	struct fs_room *room;
	uint64_t *limited; /* for each fs_quota, what has found no room so far */
};

/* schema.c. Runs its own transaction. */
FS_MUST_CHECK struct fs_error *fs_sqlite_migrate(struct fs_db *db);
/* Refuses another program's database, and a later version. */
FS_MUST_CHECK struct fs_error *fs_sqlite_check_version(struct fs_db *db, int64_t *ret_version);

/* backup.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_backup(const char *data_dir, const char *to);
bool fs_sqlite_owns_file(const char *name);

/* thinned.c: what retention has done. A mark is 0 until it is raised. */
#define FS_MARK_PROFILES "removed.profiles"
#define FS_MARK_DEATHS "removed.deaths"
#define FS_MARK_ALERTS "removed.alerts"
#define FS_MARK_UNUSED "unused" /* some stacks may be */
FS_MUST_CHECK struct fs_error *fs_sqlite_get_mark(struct fs_db *db, const char *name, int64_t *ret);
FS_MUST_CHECK struct fs_error *fs_sqlite_raise_mark(struct fs_db *db, const char *name, int64_t value);
FS_MUST_CHECK struct fs_error *fs_sqlite_resolution_at(struct fs_db *db, int64_t time, int64_t *ret);
FS_MUST_CHECK struct fs_error *fs_sqlite_get_thinning(struct fs_db *db, const struct fs_filter *filter,
						      struct fs_thinning *ret);

/* batches.c: each is stored once. */
FS_MUST_CHECK struct fs_error *fs_sqlite_put(struct fs_db *db, const struct fs_delivery *delivery,
					     struct fs_receipt *receipt);

/* hosts.c: hosts, their agents, and sources. */
/* Notes that the host has called, and makes it the arrival's. */
FS_MUST_CHECK struct fs_error *fs_sqlite_touch_host(struct fs_arrival *arrival, const Fs__Host *host);
FS_MUST_CHECK struct fs_error *fs_sqlite_put_status(struct fs_db *db, const struct fs_delivery *delivery,
						    struct fs_receipt *receipt);
FS_MUST_CHECK struct fs_error *fs_sqlite_put_dropped(struct fs_db *db, int64_t host,
						     const Fs__Dropped *dropped);
FS_MUST_CHECK struct fs_error *fs_sqlite_list_hosts(struct fs_db *db, struct fs_arena *arena,
						    fs_host_records *out);
FS_MUST_CHECK struct fs_error *fs_sqlite_intern_source(struct fs_db *db, int64_t host,
						       const Fs__Workload *workload, int64_t now,
						       int64_t *ret_id);
/* Ties a stored workload to its release, which was reported at `time` unless it was before. */
FS_MUST_CHECK struct fs_error *fs_sqlite_note_release(struct fs_db *db, int64_t workload_id,
						      const Fs__Workload *workload, int64_t time);
FS_MUST_CHECK struct fs_error *fs_sqlite_list_sources(struct fs_db *db, struct fs_arena *arena,
						      fs_sources *out);

struct fs_matched_source {
	int64_t host_id;
	Fs__Host *host;
	const Fs__Workload *workload;
	bool matches;
	int64_t release_reported;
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

/* threads.c: the names of sampled threads. The ID 0 and the name "" stand for an unknown one. */
FS_MUST_CHECK struct fs_error *fs_sqlite_intern_thread(const struct fs_arrival *arrival, int64_t source,
						       const char *name, int64_t *ret_id, bool *ret_replaced);
/* `names` remembers those that were read before. */
FS_MUST_CHECK struct fs_error *fs_sqlite_read_thread(struct fs_db *db, uint64_t id, struct fs_map *names,
						     struct fs_arena *arena, const char **ret);

/* rollups.c: a series' counts, by batch and summed over longer spans. */
enum {
	FS_SPAN_COUNT = 3
};
/* Each divides the next. */
extern const int64_t fs_rollup_spans[FS_SPAN_COUNT];
/* For so long may one step of work that can wait keep ingestion waiting. */
#define FS_STEP_TIME (20 * FS_MILLISECOND)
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
/* `slicing` may be NULL. */
FS_MUST_CHECK struct fs_error *fs_sqlite_merge_profiles(struct fs_db *db, const struct fs_filter *filter,
							bool with_depths, const struct fs_slicing *slicing,
							struct fs_arena *arena,
							struct fs_merged_profile *out);

/* sums.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_sum_profiles(struct fs_db *db, const struct fs_filter *filter,
						      const struct fs_slicing *steps, fs_sums_visitor *visit,
						      void *context, struct fs_arena *arena,
						      struct fs_summed_profile *out);

/* last_minutes.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_put_last_minute(struct fs_db *db, const Fs__LastMinute *minute,
							 int64_t time);
FS_MUST_CHECK struct fs_error *fs_sqlite_get_last_minute(struct fs_db *db, uint64_t death_id,
							 struct fs_arena *arena, Fs__LastMinute **ret,
							 int64_t *ret_time);

/* depths.c: the stacks that come closest to overflowing, and the warning of it. */
FS_MUST_CHECK struct fs_error *fs_sqlite_put_depths(const struct fs_arrival *arrival, int64_t source,
						    const Fs__Profile *profile, const int64_t *stack_ids);
/* Leaves the deepest few of those that end at `end`. */
FS_MUST_CHECK struct fs_error *fs_sqlite_trim_depths(struct fs_db *db, int64_t source, int64_t end);

/* throws.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_put_throws(const struct fs_arrival *arrival,
						    const struct fs_delivered_throws *throws);
FS_MUST_CHECK struct fs_error *fs_sqlite_list_throws(struct fs_db *db, const struct fs_filter *filter,
						     struct fs_arena *arena, struct fs_throw_records *out);
FS_MUST_CHECK struct fs_error *fs_sqlite_recall_throws(struct fs_db *db, fs_throw_identifier *identify,
						       const void *context);

/* footprints.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_put_footprints(const struct fs_arrival *arrival);
FS_MUST_CHECK struct fs_error *fs_sqlite_visit_footprints(struct fs_db *db, const struct fs_filter *filter,
							  struct fs_arena *arena, fs_footprint_visitor *visit,
							  void *context);
FS_MUST_CHECK struct fs_error *fs_sqlite_get_footprint(struct fs_db *db, const Fs__Occurrence *death,
						       struct fs_arena *arena, Fs__Footprint **ret,
						       fs_curve *out);

/* deaths.c: each is counted once, under its signature. */
FS_MUST_CHECK struct fs_error *fs_sqlite_put_crash(const struct fs_arrival *arrival,
						   const struct fs_delivered_crash *crash);
/* The signature that has this ID or alias; 0 if none has. */
FS_MUST_CHECK struct fs_error *fs_sqlite_find_signature(struct fs_db *db, const char *public_id,
							int64_t *ret);
/* Likewise, but FS_GONE if none has. */
FS_MUST_CHECK struct fs_error *fs_sqlite_need_signature(struct fs_db *db, const char *public_id,
							int64_t *ret);

/* reports.c: the bounded few that a signature keeps. */
/* Gives the occurrence this report, in place of any that it has. */
FS_MUST_CHECK struct fs_error *fs_sqlite_put_report(struct fs_db *db, int64_t signature, int64_t occurrence,
						    const Fs__Crash *crash);
FS_MUST_CHECK struct fs_error *fs_sqlite_read_report(struct fs_db *db, int64_t occurrence,
						     struct fs_arena *arena, Fs__Crash **ret);
FS_MUST_CHECK struct fs_error *fs_sqlite_get_occurrence(struct fs_db *db, const struct fs_filter *filter,
							const char *id, struct fs_arena *arena,
							Fs__Occurrence **ret);
FS_MUST_CHECK struct fs_error *fs_sqlite_visit_reports(struct fs_db *db, struct fs_report_choice choice,
						       fs_report_visitor *visit, void *context);

/* occurrences.c: deaths in the order of their arrival. */
/* Of the signature's last death whose row ID is at most `occurrence`. */
FS_MUST_CHECK struct fs_error *fs_sqlite_number_death(struct fs_db *db, int64_t signature, int64_t occurrence,
						      int64_t *ret);
FS_MUST_CHECK struct fs_error *fs_sqlite_pick_occurrence(struct fs_db *db, const char *id, uint64_t number,
							 struct fs_arena *arena, Fs__Occurrence **ret);
FS_MUST_CHECK struct fs_error *fs_sqlite_list_deaths(struct fs_db *db, const struct fs_filter *filter,
						     const char *id, struct fs_arena *arena,
						     struct fs_death_list *out);
FS_MUST_CHECK struct fs_error *fs_sqlite_list_arrivals(struct fs_db *db, const struct fs_filter *filter,
						       uint64_t *position, struct fs_arena *arena,
						       fs_arrivals *out);

/* tallies.c */
struct fs_source_deaths {
	int64_t source;
	uint64_t count;
	int64_t last;
};

typedef FS_ARRAY(struct fs_source_deaths) fs_death_tallies;
/* Those in the filter's range, in order of their sources. Its terms are the caller's to apply. */
FS_MUST_CHECK struct fs_error *fs_sqlite_tally_deaths(struct fs_db *db, int64_t signature,
						      const struct fs_filter *filter, fs_death_tallies *out);

/* signatures.c: reading them. */
FS_MUST_CHECK struct fs_error *fs_sqlite_list_signatures(struct fs_db *db, const struct fs_filter *filter,
							 const char *prefix, struct fs_arena *arena,
							 fs_signatures *out);
/* Over all its occurrences. */
FS_MUST_CHECK struct fs_error *fs_sqlite_get_signature(struct fs_db *db, int64_t id, int64_t now,
						       struct fs_arena *arena, Fs__Signature **ret);
FS_MUST_CHECK struct fs_error *fs_sqlite_get_dossier(struct fs_db *db, const struct fs_filter *filter,
						     const char *id, struct fs_arena *arena,
						     struct fs_dossier *out);

/* standing.c: a signature's state and history. */
FS_MUST_CHECK struct fs_error *fs_sqlite_load_standing(struct fs_db *db, int64_t signature,
						       struct fs_standing *ret);
FS_MUST_CHECK struct fs_error *fs_sqlite_save_standing(struct fs_db *db, int64_t signature,
						       const struct fs_standing *standing);
FS_MUST_CHECK struct fs_error *fs_sqlite_add_event(struct fs_db *db, int64_t signature,
						   const Fs__Event *event);
/*
 * Asks the policy about deaths that were just stored, and raises the alert. `sighting` has what only filing
 * can tell.
 */
FS_MUST_CHECK struct fs_error *fs_sqlite_judge(const struct fs_arrival *arrival, int64_t signature,
					       const struct fs_delivered_crash *crash,
					       struct fs_sighting sighting);
FS_MUST_CHECK struct fs_error *fs_sqlite_change_signature(struct fs_db *db, const char *id,
							  const Fs__Event *event, size_t *ret_closed);

/* regroup.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_get_rules(struct fs_db *db, struct fs_arena *arena,
						   const char **ret);
FS_MUST_CHECK struct fs_error *fs_sqlite_find_owner(struct fs_db *db, const struct fs_hash *fingerprint,
						    struct fs_arena *arena, const char **ret);
FS_MUST_CHECK struct fs_error *fs_sqlite_regroup(struct fs_db *db, const struct fs_regrouping *regrouping,
						 int64_t now);

/* baselines.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_set_baseline(struct fs_db *db, const Fs__Baseline *baseline);
FS_MUST_CHECK struct fs_error *fs_sqlite_list_baselines(struct fs_db *db, int64_t now, struct fs_arena *arena,
							fs_baselines *out);
/* When the last baseline that covers the service ends or ended; 0 if none does. */
FS_MUST_CHECK struct fs_error *fs_sqlite_baseline_end(struct fs_db *db, const char *service, int64_t *ret);

/* silences.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_raise_silences(struct fs_db *db, const struct fs_alerting *alerting,
							fs_agent_records *agents, int64_t now);
/* Call before the delivery's status is stored. */
FS_MUST_CHECK struct fs_error *fs_sqlite_note_return(struct fs_db *db, int64_t host,
						     const struct fs_delivery *delivery,
						     struct fs_receipt *receipt);
/* What a DELETE from `agents` returns for fs_sqlite_end_dropped, which ends their silences and counts them.
 */
#define FS_DROPPED_AGENT "presence, message"
FS_MUST_CHECK struct fs_error *fs_sqlite_end_dropped(struct fs_rows *rows, const char *reason, int64_t now,
						     uint64_t *count, size_t *closed);
/* Those of the host that were last heard before then. Adds the incidents that it ends to *closed. */
FS_MUST_CHECK struct fs_error *fs_sqlite_drop_agents(struct fs_db *db, int64_t host, int64_t before,
						     const char *reason, int64_t now, size_t *closed);
FS_MUST_CHECK struct fs_error *fs_sqlite_forget_hosts(struct fs_db *db, const Fs__Host *const *hosts,
						      size_t count, const char *reason, int64_t now,
						      size_t *ret_closed);

/* queue.c: into the outbox. `signature` is 0 for an alert of none. */
/* How many channels an alert of the signature in `service` would go to. */
FS_MUST_CHECK struct fs_error *fs_sqlite_count_audience(struct fs_db *db, const struct fs_alerting *alerting,
							int64_t signature, const char *service,
							enum fs_audience audience, size_t *ret);
/* `signature` is 0 for an alert that is not of a crash. */
FS_MUST_CHECK struct fs_error *fs_sqlite_raise_alert(struct fs_db *db, const struct fs_alerting *alerting,
						     int64_t signature, const Fs__Alert *alert,
						     enum fs_audience audience);
/* Both set the alert's service. A return goes to the channels without incidents that were told of the
 * silence. */
FS_MUST_CHECK struct fs_error *fs_sqlite_raise_silence(struct fs_db *db, const struct fs_alerting *alerting,
						       Fs__Alert *alert);
FS_MUST_CHECK struct fs_error *fs_sqlite_raise_return(struct fs_db *db, const struct fs_alerting *alerting,
						      Fs__Alert *alert);
/* Withdraws what is unsent of it, closes its incidents, and adds those to *closed. */
FS_MUST_CHECK struct fs_error *fs_sqlite_end_silence(struct fs_db *db, struct fs_agent_key agent,
						     const char *reason, int64_t now, size_t *closed);
FS_MUST_CHECK struct fs_error *fs_sqlite_schedule_close(struct fs_db *db, const char *alert_id, int64_t time);
FS_MUST_CHECK struct fs_error *fs_sqlite_broadcast_alert(struct fs_db *db, const struct fs_alerting *alerting,
							 const Fs__Alert *alert);
FS_MUST_CHECK struct fs_error *fs_sqlite_close_incidents(struct fs_db *db, int64_t signature,
							 const Fs__Event *event, size_t *ret_count);
FS_MUST_CHECK struct fs_error *fs_sqlite_put_digest(struct fs_db *db, const char *channel,
						    const fs_digest_parts *parts);

/* tokens.c */
FS_MUST_CHECK struct fs_error *fs_sqlite_add_token(struct fs_db *db, const struct fs_token_record *token);
FS_MUST_CHECK struct fs_error *fs_sqlite_list_tokens(struct fs_db *db, const uint8_t *prefix, size_t size,
						     struct fs_arena *arena, fs_token_records *out);
FS_MUST_CHECK struct fs_error *fs_sqlite_revoke_token(struct fs_db *db, const uint8_t *digest, int64_t now,
						      unsigned kept_role);

/* outbox.c: out of it. */
FS_MUST_CHECK struct fs_error *fs_sqlite_next_alert(struct fs_db *db, const char *channel, int64_t now,
						    struct fs_arena *arena, struct fs_pending_alert *ret,
						    int64_t *ret_due);
FS_MUST_CHECK struct fs_error *fs_sqlite_measure_backlog(struct fs_db *db, const char *channel, int64_t now,
							 struct fs_backlog *ret);
FS_MUST_CHECK struct fs_error *fs_sqlite_hasten_alerts(struct fs_db *db, const char *channel,
						       int64_t raised_after, int64_t now);
FS_MUST_CHECK struct fs_error *fs_sqlite_record_attempt(struct fs_db *db, const char *alert_id,
							const struct fs_alert_attempt *attempt);
FS_MUST_CHECK struct fs_error *fs_sqlite_adopt_alerts(struct fs_db *db, const struct fs_alerting *alerting,
						      size_t *ret_count);
FS_MUST_CHECK struct fs_error *fs_sqlite_list_held(struct fs_db *db, const char *channel, int64_t now,
						   struct fs_arena *arena, fs_pending_alerts *out,
						   int64_t *ret_due);
FS_MUST_CHECK struct fs_error *fs_sqlite_list_open(struct fs_db *db, const char *channel,
						   struct fs_arena *arena, fs_pending_alerts *out);
FS_MUST_CHECK struct fs_error *fs_sqlite_list_alerts(struct fs_db *db, const struct fs_filter *filter,
						     struct fs_arena *arena, fs_alert_records *out);
