/*
 * The helper that draws a table of inlined calls from one file's DWARF, and exits. DWARF is large and may be
 * hostile, so the agent never reads it itself.
 */
#pragma once

#include "common/base/error.h"

#define FS_INLINER_NAME "fleetstack-inliner"

/* Its order is one byte, with these descriptors. The last may be missing. */
enum {
	FS_INLINER_TABLE,
	FS_INLINER_DWARF,
	FS_INLINER_SHARED_DWARF,
};

struct fs_inliner_answer {
	char problem[FS_ERROR_TEXT_MAX]; /* "" if the table is whole */
};

FS_MUST_CHECK struct fs_error *fs_inliner_serve(int socket);
