/* Comparisons and outliers, for the answers that hold some. */
#pragma once

#include "cli/render/page.h"

/* FS_MALFORMED: a part is missing. Call it first. */
FS_MUST_CHECK struct fs_error *fs_comparison_check(const Fs__Comparison *comparison);
/* What sets a side apart from the other: "release=1.4", "host=web-1 zone=eu"; "" if only its time does. */
const char *fs_side_text(struct fs_page *page, const Fs__Filter *side, const Fs__Filter *other);
/* The commands that show them in full. */
const char *fs_comparison_command(struct fs_page *page, const Fs__Comparison *comparison);
const char *fs_outlier_command(struct fs_page *page, const Fs__Outlier *outlier, const Fs__Scope *scope);
