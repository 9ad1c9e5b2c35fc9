/* One crash of a batch to what the store takes. */
#pragma once

#include "aggregator/signature/rules.h"
#include "aggregator/store/records.h"
#include "aggregator/symbols/namer.h"

/* `delivery` has its batch and time. FS_MALFORMED: the crash breaks a rule of crash.proto. */
FS_MUST_CHECK struct fs_error *fs_crash_prepare(struct fs_arena *arena, const struct fs_skip_rules *rules,
						struct fs_namer *namer, const Fs__Crash *crash,
						const struct fs_delivery *delivery,
						struct fs_delivered_crash *ret);
