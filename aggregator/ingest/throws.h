/* The exceptions of a batch to what the store takes. */
#pragma once

#include "aggregator/signature/rules.h"
#include "aggregator/store/store.h"
#include "aggregator/symbols/namer.h"

enum {
	FS_THROWN_MAX = 512 /* entries stored of one batch; the throws of the rarer ones become uncounted */
};

/* Gives one for each of the batch's Throws. FS_MALFORMED: one breaks a rule of ingest.proto. */
FS_MUST_CHECK struct fs_error *fs_throws_prepare(struct fs_arena *arena, const Fs__Batch *batch,
						 struct fs_delivered_throws **ret, uint64_t *ret_cut);

/* The other two serve the alert on new exceptions. This tells the store which are old, before any is put, and
 * again after new symbols. */
FS_MUST_CHECK struct fs_error *fs_throws_recall(struct fs_store *store, const struct fs_skip_rules *rules,
						const struct fs_library *library);
/* Gives each throw of a prepared delivery its fingerprint. */
FS_MUST_CHECK struct fs_error *fs_throws_identify(struct fs_arena *arena, const struct fs_skip_rules *rules,
						  struct fs_namer *namer, struct fs_delivery *delivery);
