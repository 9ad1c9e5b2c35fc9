/* The last lines that a dead process wrote to its standard error. */
#pragma once

#include "agent/crash/remains.h"
#include "proto/crash.pb-c.h"

/* Gives `crash` at most `count` of them, from the capture or from systemd's journal. They live in `arena`. */
FS_MUST_CHECK struct fs_error *fs_stderr_lines_add(struct fs_arena *arena, const struct fs_remains *remains,
						   size_t count, Fs__Crash *crash);
