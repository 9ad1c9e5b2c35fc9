/* What reaches the user: a page on standard output; remarks and a progress bar on standard error. */
#pragma once

#include "cli/render/page.h"
#include "cli/render/progress.h"
#include "proto/json.h"

/* An empty page for standard output. It is coloured on a terminal, unless NO_COLOR is set. */
struct fs_page fs_page_begin(struct fs_arena *arena);
void fs_cleanup_page(struct fs_page *page);
/* Adds `value`, which it consumes and which may be NULL. On a terminal it is indented, unless `one_line`. */
void fs_page_json(struct fs_page *page, json_t *value, bool one_line);
FS_MUST_CHECK struct fs_error *fs_page_print(const struct fs_page *page);

/* One line, escaped, in place of the progress bar. */
FS_PRINTF(1, 2) void fs_remark(const char *format, ...);
