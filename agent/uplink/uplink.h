/* The way to the aggregator: seals batches, spools them, and has them sent. It works while the aggregator is
 * away. */
#pragma once

#include "agent/uplink/sender.h"

struct fs_uplink_settings {
	const char *server, *token_file, *state_dir;
	struct fs_tls_settings tls;
	const char *host_name; /* NULL for the system's */
	uint64_t spool_limit;
	bool allow_inspect; /* for the status */
};

struct fs_uplink;

/* The caller holds the lock on the state directory. Starts threads: do not fork after it. */
FS_MUST_CHECK struct fs_error *fs_uplink_open(const struct fs_uplink_settings *settings,
					      struct fs_uplink **ret);
/* Takes on other settings, with the same state directory. */
FS_MUST_CHECK struct fs_error *fs_uplink_configure(struct fs_uplink *uplink,
						   const struct fs_uplink_settings *settings);
/* Leaves what is unsent on the spool. Accepts NULL. */
void fs_uplink_close(struct fs_uplink *uplink);
FS_DEFINE_CLEANUP(uplink, fs_uplink_close)

/* Lent until the uplink is configured again. */
const Fs__Host *fs_uplink_host(const struct fs_uplink *uplink);
const char *fs_uplink_instance(const struct fs_uplink *uplink);

/* Seals `batch` as fs_origin_seal does, adds the losses so far, and spools it. An empty one is left out. */
void fs_uplink_submit(struct fs_uplink *uplink, const Fs__Batch *batch);
/* Moves the sealed crashes in the directory `dir` onto the spool. */
void fs_uplink_adopt(struct fs_uplink *uplink, int dir);
/* Whether crashes wait on the spool. */
bool fs_uplink_has_crashes(struct fs_uplink *uplink);
/* As fs_sender_is_stuck. */
bool fs_uplink_is_stuck(const struct fs_uplink *uplink);
/* Counts a loss that happened before there was a batch. */
void fs_uplink_count_dropped(struct fs_uplink *uplink, const struct fs_tally *tally);
/* Completes `status` with the host, instance and version, and has it sent. */
void fs_uplink_report(struct fs_uplink *uplink, const Fs__AgentStatus *status);
/* As fs_sender_flush. Succeeds only if the spool is then empty; else the error says how much is left, and
 * why. */
FS_MUST_CHECK struct fs_error *fs_uplink_flush(struct fs_uplink *uplink, unsigned attempts, int64_t deadline);
