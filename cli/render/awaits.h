/* The chains of suspended functions in a snapshot. */
#pragma once

#include "cli/render/inspection.h"

/* FS_MALFORMED: an await has no frame. Call it first. */
FS_MUST_CHECK struct fs_error *fs_awaits_check(const Fs__Snapshot *snapshot);
void fs_awaits_text(struct fs_page *page, const Fs__Snapshot *snapshot);
json_t *fs_awaits_json(const Fs__Snapshot *snapshot);
