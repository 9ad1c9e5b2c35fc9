/* Which texts of a message are a program's own words. Each call redacts them in place, as fs_redact does. */
#pragma once

#include "agent/redact/redactor.h"
#include "proto/inspect.pb-c.h"

/* `is_last_line_cut`: standard error ended in the middle of a line. */
FS_MUST_CHECK struct fs_error *fs_redact_crash(const struct fs_redactor *redactor, struct fs_arena *arena,
					       Fs__Crash *crash, bool is_last_line_cut);
FS_MUST_CHECK struct fs_error *fs_redact_event(const struct fs_redactor *redactor, struct fs_arena *arena,
					       Fs__InspectEvent *event);
