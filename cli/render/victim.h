/* The memory of the OOM killer's victim, up to its death. */
#pragma once

#include "cli/render/page.h"
#include "proto/json.h"

FS_MUST_CHECK struct fs_error *fs_victim_text(struct fs_page *page, const Fs__Victim *victim,
					      const Fs__Occurrence *death);
/* The caller owns *ret; it is NULL when memory ran out. */
FS_MUST_CHECK struct fs_error *fs_victim_json(const Fs__Victim *victim, json_t **ret);
