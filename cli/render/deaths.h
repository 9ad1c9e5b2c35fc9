/* Single deaths in a list: those of one signature, and those that arrive while the user waits. */
#pragma once

#include "cli/render/page.h"
#include "proto/json.h"

/* The reply's occurrences as a table. The one with the number `shown` is marked. */
void fs_deaths_text(struct fs_page *page, const Fs__CrashReply *reply, uint64_t shown);
/* An array; NULL when memory runs out. */
json_t *fs_deaths_json(const Fs__CrashReply *reply);
/* A line for each arrival, of text or of JSON. */
FS_MUST_CHECK struct fs_error *fs_arrivals_put(struct fs_page *page, const Fs__ArrivalsReply *reply,
					       bool as_json);
