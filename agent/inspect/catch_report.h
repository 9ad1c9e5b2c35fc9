/* What a catch tells the operator: that it is armed, its hits, and why it ended. */
#pragma once

#include "agent/crash/remains.h"
#include "agent/inspect/inspection.h"
#include "agent/trace/catch_protocol.h"

/* The crash lives in `arena`. */
FS_MUST_CHECK struct fs_error *fs_catch_report(struct fs_arena *arena, struct fs_remains *remains,
					       const struct fs_catch_news *hit, Fs__Crash **ret);
FS_MUST_CHECK struct fs_error *fs_catch_add_note(struct fs_arena *arena, Fs__Crash *crash, const char *note);
/* Both append sentences. `program` is a command's name, or NULL for a process that was running. */
void fs_catch_describe_start(struct fs_buffer *out, pid_t pid, const char *program,
			     const struct fs_catch_wishes *wishes, const struct fs_catch_news *armed);
/* `own_reason` is why the inspector had it end, if it did. */
void fs_catch_describe_end(struct fs_buffer *out, pid_t pid, const char *own_reason,
			   const struct fs_catch_news *over);
