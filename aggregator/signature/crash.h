/* A Crash message to its fingerprint. */
#pragma once

#include "aggregator/signature/fingerprint.h"
#include "proto/crash.pb-c.h"

/* FS_MALFORMED unless the message is whole, and every stack and trace in it decodes. */
FS_MUST_CHECK struct fs_error *fs_crash_fingerprint(struct fs_arena *arena, const struct fs_skip_rules *rules,
						    const Fs__Crash *crash, struct fs_fingerprint *ret);
