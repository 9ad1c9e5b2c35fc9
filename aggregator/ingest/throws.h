/* The exceptions of a batch to what the store takes. */
#pragma once

#include "aggregator/store/records.h"

enum {
	FS_THROWN_MAX = 512 /* entries stored of one batch; the throws of the rarer ones become uncounted */
};

/* Gives one for each of the batch's Throws. FS_MALFORMED: one breaks a rule of ingest.proto. */
FS_MUST_CHECK struct fs_error *fs_throws_prepare(struct fs_arena *arena, const Fs__Batch *batch,
						 struct fs_delivered_throws **ret);
