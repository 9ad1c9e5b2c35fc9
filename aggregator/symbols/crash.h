/* A crash report with the names that symbols give. Results live in `arena`, or in the namer's. */
#pragma once

#include "aggregator/signature/crash.h"
#include "aggregator/symbols/namer.h"

/* *ret is `crash` itself if no frame gets a name, and else borrows from it. FS_MALFORMED: a stack is bad. */
FS_MUST_CHECK struct fs_error *fs_crash_name(struct fs_namer *namer, struct fs_arena *arena,
					     const Fs__Crash *crash, const Fs__Crash **ret);
/*
 * As fs_crash_fingerprint, of the named report. That of the report as it came is its last plain form, so the
 * two find each other's signature.
 */
FS_MUST_CHECK struct fs_error *fs_crash_fingerprint_named(struct fs_namer *namer, struct fs_arena *arena,
							  const struct fs_skip_rules *rules,
							  const Fs__Crash *crash, struct fs_fingerprint *ret);
