/* How long the tables of one request may be, which bounds how long it keeps the store from others. */
#pragma once

#include "aggregator/store/records.h"

/* FS_LIMIT names the table that is too long. */
FS_MUST_CHECK struct fs_error *fs_sizes_check_batch(const Fs__Batch *batch);
/* Replaces a status that is too large by a shorter one in `arena`. A refusal would hit its batch too. */
FS_MUST_CHECK struct fs_error *fs_sizes_cut_status(struct fs_arena *arena, struct fs_delivery *delivery);
