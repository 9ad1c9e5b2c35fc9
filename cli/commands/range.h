/* A range of time, from what was typed to a filter. An end that was not given is NULL. */
#pragma once

#include "common/base/arena.h"
#include "common/base/moment.h"
#include "proto/query.pb-c.h"

/*
 * Checks a range, says how each end without a zone was read, and rewrites the ends so that they mean the same
 * whenever they are parsed again. It is done for --since and --until before a command runs.
 */
FS_MUST_CHECK struct fs_error *fs_range_settle(struct fs_arena *arena, const char **since,
					       const char **until);
FS_MUST_CHECK struct fs_error *fs_range_encode(struct fs_arena *arena, const char *since, const char *until,
					       Fs__Filter *filter);
