/*
 * The store's interface. Every function is thread-safe, and a read never delays a write. What a function
 * returns lives in the arena given, but for arrays, which the caller frees, also after an error.
 * FS_UNAVAILABLE from any of them means that the store cannot work just now, as on a full disk.
 */
#pragma once

#include "aggregator/store/filter.h"
#include "aggregator/store/peers.h"
#include "aggregator/store/settings.h"
#include "aggregator/store/sums.h"

/* In common/base/health.h: whether what agents send is being stored. */
#define FS_HEALTH_OF_STORE "store"
/* While only this is ill, a cluster refuses profiles, and stores crashes and the agents' signs of life. */
#define FS_HEALTH_OF_PROFILES "clickhouse"

struct fs_store {
	const struct fs_store_ops *ops;
	bool is_new_file; /* opening made it, in the data directory */
};

struct fs_store_ops {
	const char *name;
	const struct fs_peer_ops *peers; /* NULL if it serves one aggregator */
	/* Creates or migrates. FS_UNSUPPORTED: the data is of a later version, and was not touched. */
	struct fs_error *(*open)(const struct fs_store_settings *settings, struct fs_store **ret);
	void (*close)(struct fs_store *store);

	/*
	 * All or nothing, and durable on return: counts, crashes, what the policy makes of them, and the
	 * alerts. A death whose ID is known is not counted again, but a report of it with more detail is
	 * kept. What finds no room is filed more coarsely, and counted for its host; it fails nothing.
	 */
	struct fs_error *(*put)(struct fs_store *store, const struct fs_delivery *delivery,
				struct fs_receipt *receipt);
	/* A short step of work that can wait, such as roll-ups. It changes no answer. */
	struct fs_error *(*maintain)(struct fs_store *store, int64_t now, bool *ret_more);
	/*
	 * A short step of removing what retention does not keep, and of giving its space back. Call it every
	 * few seconds: it knows when there is work.
	 */
	struct fs_error *(*expire)(struct fs_store *store, const struct fs_retention *retention,
				   const Fs__Clocks *now, struct fs_expiry *ret);
	struct fs_error *(*get_thinning)(struct fs_store *store, const struct fs_filter *filter,
					 struct fs_thinning *ret);
	/*
	 * Copies the store as of one moment into the directory `to`, durably. Another process may have it
	 * open, and is not held up. FS_GONE: there is none. FS_UNSUPPORTED as for `open`.
	 */
	struct fs_error *(*backup)(const char *data_dir, const char *to);
	/* Whether a file of that name in the data directory is part of the store. */
	bool (*owns_file)(const char *name);

	/* By name. */
	struct fs_error *(*list_hosts)(struct fs_store *store, struct fs_arena *arena, fs_host_records *out);
	/*
	 * Raises the alert of each that is expected and has not called since it was listed, and changes the
	 * presence of those. The next `put` with its status ends the silence.
	 */
	struct fs_error *(*raise_silences)(struct fs_store *store, const struct fs_alerting *alerting,
					   fs_agent_records *agents, int64_t now);
	/* Drops their agents, and closes the incidents of those with `reason`. Their data stays. */
	struct fs_error *(*forget_hosts)(struct fs_store *store, const Fs__Host *const *hosts, size_t count,
					 const char *reason, int64_t now, size_t *ret_closed);
	struct fs_error *(*list_sources)(struct fs_store *store, struct fs_arena *arena, fs_sources *out);
	struct fs_error *(*merge_profiles)(struct fs_store *store, const struct fs_filter *filter,
					   struct fs_arena *arena, struct fs_merged_profile *out);
	/* As merge_profiles, and shows each slice once it is merged. */
	struct fs_error *(*slice_profiles)(struct fs_store *store, const struct fs_filter *filter,
					   const struct fs_slicing *slicing, struct fs_arena *arena,
					   struct fs_merged_profile *out);
	/*
	 * May be NULL. Shows the same samples as slice_profiles, far faster, without workloads, threads and
	 * folds. `steps` has at most 64, and its visitor is not used. If it is NULL, there is one, and no
	 * times are told.
	 */
	struct fs_error *(*sum_profiles)(struct fs_store *store, const struct fs_filter *filter,
					 const struct fs_slicing *steps, fs_sums_visitor *visit,
					 void *context, struct fs_arena *arena,
					 struct fs_summed_profile *out);
	/*
	 * As merge_profiles, and sets how much of its thread's stack each stack had in use, where that is
	 * known.
	 */
	struct fs_error *(*merge_depths)(struct fs_store *store, const struct fs_filter *filter,
					 struct fs_arena *arena, struct fs_merged_profile *out);
	/* Those of all samples and throws, each once. */
	struct fs_error *(*visit_frames)(struct fs_store *store, fs_frame_visitor *visit, void *context);
	struct fs_error *(*list_throws)(struct fs_store *store, const struct fs_filter *filter,
					struct fs_arena *arena, struct fs_throw_records *out);
	/*
	 * Takes the fingerprints of all stored throws as known, until the store is closed. Call it before a
	 * `put` whose rules alert on new exceptions.
	 */
	struct fs_error *(*recall_throws)(struct fs_store *store, fs_throw_identifier *identify,
					  const void *context);

	/* Those whose first point is before the range's end, and whose last is not before its start. */
	struct fs_error *(*visit_footprints)(struct fs_store *store, const struct fs_filter *filter,
					     struct fs_arena *arena, fs_footprint_visitor *visit,
					     void *context);
	/* Of the last program of the process that died, and its curve. *ret is NULL if none has come. */
	struct fs_error *(*get_footprint)(struct fs_store *store, const Fs__Occurrence *death,
					  struct fs_arena *arena, Fs__Footprint **ret, fs_curve *out);

	/*
	 * Those whose ID or alias starts with `prefix` and that have an occurrence which the filter matches.
	 */
	struct fs_error *(*list_signatures)(struct fs_store *store, const struct fs_filter *filter,
					    const char *prefix, struct fs_arena *arena, fs_signatures *out);
	/*
	 * The latest full report that the filter matches, else the latest abridged one, else one that it does
	 * not match. Here and below `id` is a whole ID and no alias, and FS_GONE means that there is no such
	 * thing.
	 */
	struct fs_error *(*get_occurrence)(struct fs_store *store, const struct fs_filter *filter,
					   const char *id, struct fs_arena *arena, Fs__Occurrence **ret);
	/* By the number that list_deaths gives it. FS_GONE also if it has no report. */
	struct fs_error *(*pick_occurrence)(struct fs_store *store, const char *id, uint64_t number,
					    struct fs_arena *arena, Fs__Occurrence **ret);
	struct fs_error *(*list_deaths)(struct fs_store *store, const struct fs_filter *filter,
					const char *id, struct fs_arena *arena, struct fs_death_list *out);
	/*
	 * The deaths that were put since *position, the oldest first, and moves it past them. 0 is before the
	 * first, and UINT64_MAX after the last.
	 */
	struct fs_error *(*list_arrivals)(struct fs_store *store, const struct fs_filter *filter,
					  uint64_t *position, struct fs_arena *arena, fs_arrivals *out);
	/* *ret is NULL if none has come. *ret_time is that of its batch, which holds the last of its samples.
	 */
	struct fs_error *(*get_last_minute)(struct fs_store *store, uint64_t death_id, struct fs_arena *arena,
					    Fs__LastMinute **ret, int64_t *ret_time);
	/* The filter narrows the shares and the timeline. */
	struct fs_error *(*get_dossier)(struct fs_store *store, const struct fs_filter *filter,
					const char *id, struct fs_arena *arena, struct fs_dossier *out);
	/* The time of the first profile at or after `time` from a dossier's source; 0 if there is none. */
	struct fs_error *(*find_next_profile)(struct fs_store *store, int64_t source, int64_t time,
					      int64_t *ret);
	/*
	 * Applies an operator's event with fs_standing_apply, records it, and closes the incidents that it
	 * ends.
	 */
	struct fs_error *(*change_signature)(struct fs_store *store, const char *id, const Fs__Event *event,
					     size_t *ret_closed);

	/* The `rules` of the last regrouping; "" if there was none. */
	struct fs_error *(*get_rules)(struct fs_store *store, struct fs_arena *arena, const char **ret);
	/* In order of arrival. Not those of mixed signatures, which no rule made and none may split. */
	struct fs_error *(*visit_reports)(struct fs_store *store, struct fs_report_choice choice,
					  fs_report_visitor *visit, void *context);
	/* The signature that a fingerprint leads to; "" if it leads to none. */
	struct fs_error *(*find_owner)(struct fs_store *store, const struct fs_hash *fingerprint,
				       struct fs_arena *arena, const char **ret);
	/* All or nothing, and without any alert. No crash may have been put since the reports were visited.
	 */
	struct fs_error *(*regroup)(struct fs_store *store, const struct fs_regrouping *regrouping,
				    int64_t now);

	/*
	 * Replaces the one for the same glob. What waits for a baseline is then due when the last that
	 * covers it ends.
	 */
	struct fs_error *(*set_baseline)(struct fs_store *store, const Fs__Baseline *baseline);
	struct fs_error *(*list_baselines)(struct fs_store *store, int64_t now, struct fs_arena *arena,
					   fs_baselines *out);

	/* Owes it to every channel at once, whatever the routes and the flood control say. */
	struct fs_error *(*broadcast_alert)(struct fs_store *store, const struct fs_alerting *alerting,
					    const Fs__Alert *alert);
	/* Those raised in the filter's range, the latest first. Its terms are the caller's to apply. */
	struct fs_error *(*list_alerts)(struct fs_store *store, const struct fs_filter *filter,
					struct fs_arena *arena, fs_alert_records *out);
	/*
	 * The channel's held alerts that are due, by outcome and then age. *ret_due is when the next one is,
	 * or FS_NEVER.
	 */
	struct fs_error *(*list_held)(struct fs_store *store, const char *channel, int64_t now,
				      struct fs_arena *arena, fs_pending_alerts *out, int64_t *ret_due);
	struct fs_error *(*put_digest)(struct fs_store *store, const char *channel,
				       const fs_digest_parts *parts);
	/* The channel's delivered alerts and digests whose incident is still open. */
	struct fs_error *(*list_open)(struct fs_store *store, const char *channel, struct fs_arena *arena,
				      fs_pending_alerts *out);

	/* The channel's alert that is due first. If that is after `now`, sets only *ret_due, to then or
	 * FS_NEVER. */
	struct fs_error *(*next_alert)(struct fs_store *store, const char *channel, int64_t now,
				       struct fs_arena *arena, struct fs_pending_alert *ret,
				       int64_t *ret_due);
	struct fs_error *(*measure_backlog)(struct fs_store *store, const char *channel, int64_t now,
					    struct fs_backlog *ret);
	/*
	 * For a clock that has stepped back. Makes the channel's retries and its digest of a flood due at
	 * `now`, as far as they were raised after `raised_after`.
	 */
	struct fs_error *(*hasten_alerts)(struct fs_store *store, const char *channel, int64_t raised_after,
					  int64_t now);
	struct fs_error *(*record_attempt)(struct fs_store *store, const char *alert_id,
					   const struct fs_alert_attempt *attempt);

	/*
	 * Gives each unsent alert of a channel that is gone to one that may adopt it and was never owed it.
	 * The channels of `served` are not gone: another aggregator has them.
	 */
	struct fs_error *(*adopt_alerts)(struct fs_store *store, const struct fs_alerting *alerting,
					 const struct fs_strings *served, size_t *ret_count);

	/* Adding a digest again changes nothing, except that it can revoke it. */
	struct fs_error *(*add_token)(struct fs_store *store, const struct fs_token_record *token);
	/* Those whose digest starts with the `size` bytes of `prefix`, revoked or not, the oldest first. */
	struct fs_error *(*list_tokens)(struct fs_store *store, const uint8_t *prefix, size_t size,
					struct fs_arena *arena, fs_token_records *out);
	/* FS_USAGE: it is the last valid token of `kept_role`. */
	struct fs_error *(*revoke_token)(struct fs_store *store, const uint8_t *digest, int64_t now,
					 unsigned kept_role);
};

/* NULL-terminated; the first is the default. */
extern const struct fs_store_ops *const fs_store_table[];

void fs_store_close(struct fs_store *store); /* accepts NULL */
FS_DEFINE_CLEANUP(store, fs_store_close)
