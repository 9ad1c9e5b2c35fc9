/*
 * The room that a delivery has for new rows. A service on a host has an allowance for a day, which begins
 * when it first draws on it. Rows that exist cost nothing, and room comes back without any being deleted.
 */
#pragma once

#include "aggregator/store/sql/tables.h"
#include "proto/labels.h"

/* The `kind` of a signature whose deaths are not told apart. No fingerprint leads to it. */
#define FS_MIXED_KIND "mixed"

/* One delivery's allowances, until they are saved. Zeroed, it is ready for use. */
struct fs_room {
	struct fs_map allowances;
};

void fs_cleanup_room(struct fs_room *room);
FS_MUST_CHECK struct fs_error *fs_sql_save_room(const struct fs_arrival *arrival);

/* Takes the room for one new stack or throw site, if the service has any left. */
FS_MUST_CHECK struct fs_error *fs_sql_take_room(const struct fs_arrival *arrival, enum fs_quota quota,
						const char *service, uint64_t limit, bool *ret_taken);
/* The one that takes the samples of all stacks that find no room. */
FS_MUST_CHECK struct fs_error *fs_sql_make_other_stack(struct fs_arena *arena,
						       struct fs_delivered_stack *ret);
/* The ID of the source that takes the workload's data: its own, or one that stands for several. */
FS_MUST_CHECK struct fs_error *fs_sql_place_source(const struct fs_arrival *arrival,
						   const Fs__Workload *workload, int64_t *ret_id);

/* The signature that takes a new crash for which there is no room. Zeroed if there is room. */
struct fs_mixed_signature {
	struct fs_hash fingerprint;
	char title[2 * FS_NAME_MAX];
};

FS_MUST_CHECK struct fs_error *fs_sql_place_signature(const struct fs_arrival *arrival, const char *service,
						      struct fs_mixed_signature *ret);

/* Replaces a host for which there is no room by the one that stands for it. */
FS_MUST_CHECK struct fs_error *fs_sql_place_host(struct fs_db *db, uint64_t limit, Fs__Host *host,
						 bool *ret_replaced);
/* Forgets the host's agents that were heard least lately, if it has too many. */
FS_MUST_CHECK struct fs_error *fs_sql_bound_agents(struct fs_db *db, int64_t host, int64_t now,
						   uint64_t *ret_forgotten);

/* Adds to what `hosts` shows of the host, and to the receipt. `counts` has one for each fs_quota. */
FS_MUST_CHECK struct fs_error *fs_sql_put_limited(const struct fs_arrival *arrival, const uint64_t *counts);
