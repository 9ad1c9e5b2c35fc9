/*
 * The logic of every store that has SQL tables for hosts, crashes, alerts and tokens. Each function runs
 * inside its caller's transaction. Those that bear the name of one in store.h have its contract. Each section
 * names the file that owns it.
 */
#pragma once

#include "aggregator/store/sql/driver.h"
#include "aggregator/store/store.h"

/* For so long may one step of work that can wait keep ingestion waiting. */
#define FS_STEP_TIME (20 * FS_MILLISECOND)

/* A delivery on its way in. */
struct fs_arrival {
	struct fs_db *db;
	const struct fs_delivery *delivery;
	struct fs_receipt *receipt;
	int64_t host;
	struct fs_room *room;
	uint64_t *limited; /* for each fs_quota, what has found no room so far */
};

/* marks.c: numbers by name, such as how far retention has got. One is 0 until it is raised. */
#define FS_MARK_PROFILES "removed.profiles"
#define FS_MARK_DEATHS "removed.deaths"
#define FS_MARK_ALERTS "removed.alerts"
FS_MUST_CHECK struct fs_error *fs_sql_get_mark(struct fs_db *db, const char *name, int64_t *ret);
FS_MUST_CHECK struct fs_error *fs_sql_set_mark(struct fs_db *db, const char *name, int64_t value);
FS_MUST_CHECK struct fs_error *fs_sql_raise_mark(struct fs_db *db, const char *name, int64_t value);

/* batches.c: each is stored once. */
FS_MUST_CHECK struct fs_error *fs_sql_was_stored(struct fs_db *db, const Fs__Batch *batch, bool *ret);
/* Stores the batch's losses, crashes, last minutes and footprints, and that it was stored. */
FS_MUST_CHECK struct fs_error *fs_sql_file_batch(const struct fs_arrival *arrival);

/* warnings.c: of a stack that comes close to overflowing. */
/* NULL if the profile tells of none. */
const Fs__StackUse *fs_sql_find_deepest(const Fs__Profile *profile);
/* Whether a warning is due. If so it counts as given, and the caller must raise it. */
FS_MUST_CHECK struct fs_error *fs_sql_claim_warning(const struct fs_arrival *arrival, int64_t source,
						    const Fs__StackUse *use, bool *ret);
FS_MUST_CHECK struct fs_error *fs_sql_raise_warning(const struct fs_arrival *arrival,
						    const Fs__Profile *profile, const Fs__StackUse *use,
						    const struct fs_stack *stack);

/* exceptions.c: the fingerprints of throws that are not new. */
FS_MUST_CHECK struct fs_error *fs_sql_learn_throw(struct fs_db *db, const struct fs_hash *fingerprint,
						  bool *ret_is_new);
FS_MUST_CHECK struct fs_error *fs_sql_announce_if_new(const struct fs_arrival *arrival,
						      const Fs__Workload *workload,
						      const struct fs_delivered_throw *thrown);

/* hosts.c: hosts, their agents, and sources. */
/* Notes that the host has called, and makes it the arrival's. */
FS_MUST_CHECK struct fs_error *fs_sql_touch_host(struct fs_arrival *arrival, const Fs__Host *host);
FS_MUST_CHECK struct fs_error *fs_sql_put_status(struct fs_db *db, const struct fs_delivery *delivery,
						 struct fs_receipt *receipt);
FS_MUST_CHECK struct fs_error *fs_sql_put_dropped(struct fs_db *db, int64_t host, const Fs__Dropped *dropped);
/* From two columns: the name and the machine ID. */
FS_MUST_CHECK struct fs_error *fs_sql_read_host(const struct fs_rows *rows, int column,
						struct fs_arena *arena, Fs__Host **ret);
FS_MUST_CHECK struct fs_error *fs_sql_list_hosts(struct fs_db *db, struct fs_arena *arena,
						 fs_host_records *out);
FS_MUST_CHECK struct fs_error *fs_sql_intern_source(struct fs_db *db, int64_t host,
						    const Fs__Workload *workload, int64_t now,
						    int64_t *ret_id);
/* Ties a stored workload to its release, which was reported at `time` unless it was before. */
FS_MUST_CHECK struct fs_error *fs_sql_note_release(struct fs_db *db, int64_t workload_id,
						   const Fs__Workload *workload, int64_t time);
FS_MUST_CHECK struct fs_error *fs_sql_list_sources(struct fs_db *db, struct fs_arena *arena, fs_sources *out);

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
FS_MUST_CHECK struct fs_error *fs_sql_match_source(struct fs_source_matcher *matcher, int64_t id,
						   const struct fs_matched_source **ret);

/* threads.c: the names of sampled threads. The ID 0 and the name "" stand for an unknown one. */
FS_MUST_CHECK struct fs_error *fs_sql_intern_thread(const struct fs_arrival *arrival, int64_t source,
						    const char *name, int64_t *ret_id, bool *ret_replaced);
/* `names` remembers those that were read before. */
FS_MUST_CHECK struct fs_error *fs_sql_read_thread(struct fs_db *db, uint64_t id, struct fs_map *names,
						  struct fs_arena *arena, const char **ret);

/* last_minutes.c */
FS_MUST_CHECK struct fs_error *fs_sql_put_last_minute(struct fs_db *db, const Fs__LastMinute *minute,
						      int64_t time);
FS_MUST_CHECK struct fs_error *fs_sql_get_last_minute(struct fs_db *db, uint64_t death_id,
						      struct fs_arena *arena, Fs__LastMinute **ret,
						      int64_t *ret_time);

/* footprints.c */
FS_MUST_CHECK struct fs_error *fs_sql_put_footprints(const struct fs_arrival *arrival);
FS_MUST_CHECK struct fs_error *fs_sql_visit_footprints(struct fs_db *db, const struct fs_filter *filter,
						       struct fs_arena *arena, fs_footprint_visitor *visit,
						       void *context);
FS_MUST_CHECK struct fs_error *fs_sql_get_footprint(struct fs_db *db, const Fs__Occurrence *death,
						    struct fs_arena *arena, Fs__Footprint **ret,
						    fs_curve *out);

/* deaths.c: each is counted once, under its signature. */
FS_MUST_CHECK struct fs_error *fs_sql_put_crash(const struct fs_arrival *arrival,
						const struct fs_delivered_crash *crash);
/* The signature that has this ID or alias; 0 if none has. */
FS_MUST_CHECK struct fs_error *fs_sql_find_signature(struct fs_db *db, const char *public_id, int64_t *ret);
/* Likewise, but FS_GONE if none has. */
FS_MUST_CHECK struct fs_error *fs_sql_need_signature(struct fs_db *db, const char *public_id, int64_t *ret);

/* reports.c: the bounded few that a signature keeps. */
/* Gives the occurrence this report, in place of any that it has. */
FS_MUST_CHECK struct fs_error *fs_sql_put_report(struct fs_db *db, int64_t signature, int64_t occurrence,
						 const Fs__Crash *crash);
FS_MUST_CHECK struct fs_error *fs_sql_read_report(struct fs_db *db, int64_t occurrence,
						  struct fs_arena *arena, Fs__Crash **ret);
FS_MUST_CHECK struct fs_error *fs_sql_get_occurrence(struct fs_db *db, const struct fs_filter *filter,
						     const char *id, struct fs_arena *arena,
						     Fs__Occurrence **ret);
FS_MUST_CHECK struct fs_error *fs_sql_visit_reports(struct fs_db *db, struct fs_report_choice choice,
						    fs_report_visitor *visit, void *context);

/* occurrences.c: deaths in the order of their arrival. */
/* Of the signature's last death whose row ID is at most `occurrence`. */
FS_MUST_CHECK struct fs_error *fs_sql_number_death(struct fs_db *db, int64_t signature, int64_t occurrence,
						   int64_t *ret);
FS_MUST_CHECK struct fs_error *fs_sql_pick_occurrence(struct fs_db *db, const char *id, uint64_t number,
						      struct fs_arena *arena, Fs__Occurrence **ret);
FS_MUST_CHECK struct fs_error *fs_sql_list_deaths(struct fs_db *db, const struct fs_filter *filter,
						  const char *id, struct fs_arena *arena,
						  struct fs_death_list *out);
FS_MUST_CHECK struct fs_error *fs_sql_list_arrivals(struct fs_db *db, const struct fs_filter *filter,
						    uint64_t *position, struct fs_arena *arena,
						    fs_arrivals *out);

/* signatures.c: reading them. */
FS_MUST_CHECK struct fs_error *fs_sql_list_signatures(struct fs_db *db, const struct fs_filter *filter,
						      const char *prefix, struct fs_arena *arena,
						      fs_signatures *out);
/* Over all its occurrences. */
FS_MUST_CHECK struct fs_error *fs_sql_get_signature(struct fs_db *db, int64_t id, int64_t now,
						    struct fs_arena *arena, Fs__Signature **ret);
FS_MUST_CHECK struct fs_error *fs_sql_get_dossier(struct fs_db *db, const struct fs_filter *filter,
						  const char *id, struct fs_arena *arena,
						  struct fs_dossier *out);

/* standing.c: a signature's state and history. */
FS_MUST_CHECK struct fs_error *fs_sql_load_standing(struct fs_db *db, int64_t signature,
						    struct fs_standing *ret);
FS_MUST_CHECK struct fs_error *fs_sql_save_standing(struct fs_db *db, int64_t signature,
						    const struct fs_standing *standing);
FS_MUST_CHECK struct fs_error *fs_sql_add_event(struct fs_db *db, int64_t signature, const Fs__Event *event);
/*
 * Asks the policy about deaths that were just stored, and raises the alert. `sighting` has what only filing
 * can tell.
 */
FS_MUST_CHECK struct fs_error *fs_sql_judge(const struct fs_arrival *arrival, int64_t signature,
					    const struct fs_delivered_crash *crash,
					    struct fs_sighting sighting);
FS_MUST_CHECK struct fs_error *fs_sql_change_signature(struct fs_db *db, const char *id,
						       const Fs__Event *event, size_t *ret_closed);

/* regroup.c */
FS_MUST_CHECK struct fs_error *fs_sql_get_rules(struct fs_db *db, struct fs_arena *arena, const char **ret);
FS_MUST_CHECK struct fs_error *fs_sql_find_owner(struct fs_db *db, const struct fs_hash *fingerprint,
						 struct fs_arena *arena, const char **ret);
FS_MUST_CHECK struct fs_error *fs_sql_regroup(struct fs_db *db, const struct fs_regrouping *regrouping,
					      int64_t now);

/* baselines.c */
FS_MUST_CHECK struct fs_error *fs_sql_set_baseline(struct fs_db *db, const Fs__Baseline *baseline);
FS_MUST_CHECK struct fs_error *fs_sql_list_baselines(struct fs_db *db, int64_t now, struct fs_arena *arena,
						     fs_baselines *out);
/* When the last baseline that covers the service ends or ended; 0 if none does. */
FS_MUST_CHECK struct fs_error *fs_sql_baseline_end(struct fs_db *db, const char *service, int64_t *ret);

/* silences.c */
FS_MUST_CHECK struct fs_error *fs_sql_raise_silences(struct fs_db *db, const struct fs_alerting *alerting,
						     fs_agent_records *agents, int64_t now);
/* Call before the delivery's status is stored. */
FS_MUST_CHECK struct fs_error *fs_sql_note_return(struct fs_db *db, int64_t host,
						  const struct fs_delivery *delivery,
						  struct fs_receipt *receipt);
/* What a DELETE from `agents` returns for fs_sql_end_dropped, which ends their silences and counts them.
 */
#define FS_DROPPED_AGENT "presence, message"
FS_MUST_CHECK struct fs_error *fs_sql_end_dropped(struct fs_rows *rows, const char *reason, int64_t now,
						  uint64_t *count, size_t *closed);
/* Those of the host that were last heard before then. Adds the incidents that it ends to *closed. */
FS_MUST_CHECK struct fs_error *fs_sql_drop_agents(struct fs_db *db, int64_t host, int64_t before,
						  const char *reason, int64_t now, size_t *closed);
FS_MUST_CHECK struct fs_error *fs_sql_forget_hosts(struct fs_db *db, const Fs__Host *const *hosts,
						   size_t count, const char *reason, int64_t now,
						   size_t *ret_closed);

/* queue.c: into the outbox. `signature` is 0 for an alert of none. */
/* How many channels an alert of the signature in `service` would go to. */
FS_MUST_CHECK struct fs_error *fs_sql_count_audience(struct fs_db *db, const struct fs_alerting *alerting,
						     int64_t signature, const char *service,
						     enum fs_audience audience, size_t *ret);
/* `signature` is 0 for an alert that is not of a crash. */
FS_MUST_CHECK struct fs_error *fs_sql_raise_alert(struct fs_db *db, const struct fs_alerting *alerting,
						  int64_t signature, const Fs__Alert *alert,
						  enum fs_audience audience);
/* Both set the alert's service. A return goes to the channels without incidents that were told of the
 * silence. */
FS_MUST_CHECK struct fs_error *fs_sql_raise_silence(struct fs_db *db, const struct fs_alerting *alerting,
						    Fs__Alert *alert);
FS_MUST_CHECK struct fs_error *fs_sql_raise_return(struct fs_db *db, const struct fs_alerting *alerting,
						   Fs__Alert *alert);
/* Withdraws what is unsent of it, closes its incidents, and adds those to *closed. */
FS_MUST_CHECK struct fs_error *fs_sql_end_silence(struct fs_db *db, struct fs_agent_key agent,
						  const char *reason, int64_t now, size_t *closed);
FS_MUST_CHECK struct fs_error *fs_sql_schedule_close(struct fs_db *db, const char *alert_id, int64_t time);
FS_MUST_CHECK struct fs_error *fs_sql_broadcast_alert(struct fs_db *db, const struct fs_alerting *alerting,
						      const Fs__Alert *alert);
FS_MUST_CHECK struct fs_error *fs_sql_close_incidents(struct fs_db *db, int64_t signature,
						      const Fs__Event *event, size_t *ret_count);
FS_MUST_CHECK struct fs_error *fs_sql_put_digest(struct fs_db *db, const char *channel,
						 const fs_digest_parts *parts);

/* tokens.c */
FS_MUST_CHECK struct fs_error *fs_sql_add_token(struct fs_db *db, const struct fs_token_record *token);
FS_MUST_CHECK struct fs_error *fs_sql_list_tokens(struct fs_db *db, const uint8_t *prefix, size_t size,
						  struct fs_arena *arena, fs_token_records *out);
FS_MUST_CHECK struct fs_error *fs_sql_revoke_token(struct fs_db *db, const uint8_t *digest, int64_t now,
						   unsigned kept_role);

/* outbox.c: out of it. */
FS_MUST_CHECK struct fs_error *fs_sql_next_alert(struct fs_db *db, const char *channel, int64_t now,
						 struct fs_arena *arena, struct fs_pending_alert *ret,
						 int64_t *ret_due);
FS_MUST_CHECK struct fs_error *fs_sql_measure_backlog(struct fs_db *db, const char *channel, int64_t now,
						      struct fs_backlog *ret);
FS_MUST_CHECK struct fs_error *fs_sql_hasten_alerts(struct fs_db *db, const char *channel,
						    int64_t raised_after, int64_t now);
FS_MUST_CHECK struct fs_error *fs_sql_record_attempt(struct fs_db *db, const char *alert_id,
						     const struct fs_alert_attempt *attempt);
FS_MUST_CHECK struct fs_error *fs_sql_adopt_alerts(struct fs_db *db, const struct fs_alerting *alerting,
						   const struct fs_strings *served, size_t *ret_count);
FS_MUST_CHECK struct fs_error *fs_sql_list_held(struct fs_db *db, const char *channel, int64_t now,
						struct fs_arena *arena, fs_pending_alerts *out,
						int64_t *ret_due);
FS_MUST_CHECK struct fs_error *fs_sql_list_open(struct fs_db *db, const char *channel, struct fs_arena *arena,
						fs_pending_alerts *out);
FS_MUST_CHECK struct fs_error *fs_sql_list_alerts(struct fs_db *db, const struct fs_filter *filter,
						  struct fs_arena *arena, fs_alert_records *out);
