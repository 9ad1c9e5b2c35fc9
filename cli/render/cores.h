/* CPU time as cores, and cores over time. */
#pragma once

#include "cli/render/page.h"
#include "proto/json.h"

/* "0.25", "12.5"; "-" if `span_ns` is unknown. */
const char *fs_page_cores(struct fs_page *page, uint64_t cpu_ns, int64_t span_ns);
const char *fs_page_core_count(struct fs_page *page, double cores);
/* If `span_ns` is unknown, a value that leaves its member out. */
json_t *fs_cores_json(uint64_t cpu_ns, int64_t span_ns);
/* A bar for each step, up to the highest; a dot where nothing was sampled. */
const char *fs_page_trend(struct fs_page *page, const float *cores, size_t count);
/* An array, with null where nothing was sampled. Without steps, a value that leaves its member out. */
json_t *fs_trend_json(const float *cores, size_t count);
/* A line on the whole profile: its cores, and what a trend's step is. Nothing from an older aggregator. */
void fs_page_load(struct fs_page *page, const Fs__Coverage *coverage);
