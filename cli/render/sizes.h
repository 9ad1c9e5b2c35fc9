/* What the answers about memory share. */
#pragma once

#include "cli/render/page.h"
#include "proto/json.h"

/* One of eight bars, from the lowest at 0 to the highest at 1. */
const char *fs_bar(double share);
/* "87% of 512.0 MiB"; "none"; or, if `limit` is NULL, "unknown". */
const char *fs_limit_text(struct fs_page *page, const Fs__MemoryLimit *limit);
/* For NULL, both give a value that leaves its member out. So does a limit of none. */
json_t *fs_parts_json(const Fs__MemoryParts *parts);
json_t *fs_limit_json(const Fs__MemoryLimit *limit);
