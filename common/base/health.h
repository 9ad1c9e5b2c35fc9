/*
 * Whether the daemon can do its job, for /healthz. Each part tells of itself under a name, which is a string
 * literal. Thread-safe, and no call fails.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/clock.h"

/* Borrows `error`. The part is ill until it tells of none, or for `duration`, which may be FS_NEVER. */
void fs_health_tell(const char *part, const struct fs_error *error, int64_t duration);
/* For a loop: it is ill whenever `patience` has passed since this was last called. */
void fs_health_beat(const char *part, int64_t patience);
bool fs_health_is_ill(const char *part);
/* Appends a line for each part that is ill, with the reason. */
void fs_health_write(struct fs_buffer *out);
