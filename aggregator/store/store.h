/*
 * The store's interface. Every function is thread-safe, and a read never delays a write. What a function
 * returns lives in the arena given, but for arrays, which the caller frees, also after an error.
 * FS_UNAVAILABLE from any of them means that the store cannot work just now, as on a full disk.
 */
#pragma once

#include "aggregator/store/filter.h"
#include "aggregator/store/records.h"

struct fs_store {
	const struct fs_store_ops *ops;
};

enum {
	FS_TOKEN_DIGEST_SIZE = 32
};

struct fs_store_ops {
	const char *name;
	/* Creates or migrates. FS_UNSUPPORTED: the data is of a later version, and was not touched. */
	struct fs_error *(*open)(const char *data_dir, struct fs_store **ret);
	void (*close)(struct fs_store *store);

	/* All or nothing, and durable on return: counts, crashes, first sightings of signatures and their
	 * alerts. */
	struct fs_error *(*put)(struct fs_store *store, const struct fs_delivery *delivery,
				struct fs_receipt *receipt);
	/* A short step of work that can wait, such as roll-ups. It changes no answer. */
	struct fs_error *(*maintain)(struct fs_store *store, int64_t now, bool *ret_more);

	/* By name. */
	struct fs_error *(*list_hosts)(struct fs_store *store, struct fs_arena *arena, fs_host_records *out);
	struct fs_error *(*list_sources)(struct fs_store *store, struct fs_arena *arena, fs_sources *out);
	struct fs_error *(*merge_profiles)(struct fs_store *store, const struct fs_filter *filter,
					   struct fs_arena *arena, struct fs_merged_profile *out);
	/* Those whose ID starts with `prefix` and that have an occurrence which the filter matches. */
	struct fs_error *(*list_signatures)(struct fs_store *store, const struct fs_filter *filter,
					    const char *prefix, struct fs_arena *arena, fs_signatures *out);
	/* The latest that the filter matches. FS_GONE: there is none. */
	struct fs_error *(*get_occurrence)(struct fs_store *store, const struct fs_filter *filter,
					   const char *id, struct fs_arena *arena, Fs__Occurrence **ret);

	/* The channel's alert that is due first. If that is after `now`, sets only *ret_due, to then or
	 * FS_NEVER. */
	struct fs_error *(*next_alert)(struct fs_store *store, const char *channel, int64_t now,
				       struct fs_arena *arena, struct fs_pending_alert *ret,
				       int64_t *ret_due);
	struct fs_error *(*record_attempt)(struct fs_store *store, const char *alert_id,
					   const struct fs_alert_attempt *attempt);

	/* Gives each pending alert of a channel not in `channels` to one of them that was never owed it, if
	 * there is one. */
	struct fs_error *(*adopt_alerts)(struct fs_store *store, const struct fs_strings *channels,
					 size_t *ret_count);

	/* Adding a digest again changes nothing. A role is not 0. */
	struct fs_error *(*add_token)(struct fs_store *store, const uint8_t *digest, unsigned role,
				      const char *name);
	/* *ret_role is 0 for an unknown digest. */
	struct fs_error *(*find_token)(struct fs_store *store, const uint8_t *digest, unsigned *ret_role);
};

/* NULL-terminated; the first is the default. */
extern const struct fs_store_ops *const fs_store_table[];

void fs_store_close(struct fs_store *store); /* accepts NULL */
FS_DEFINE_CLEANUP(store, fs_store_close)
