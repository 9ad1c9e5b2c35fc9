/* A reply to text or to JSON. Replies are not trusted: one that lacks a part is FS_MALFORMED. */
#pragma once

#include "cli/render/page.h"
#include "proto/json.h"

/* `reply` has a scope, whose empty_reason is already on the page. */
struct fs_renderer {
	struct fs_error *(*text)(struct fs_page *page, const void *reply);
	/* The caller owns *ret, an object; it is NULL when memory ran out. */
	struct fs_error *(*json)(struct fs_page *page, const void *reply, json_t **ret);
};

extern const struct fs_renderer fs_hosts_renderer, fs_top_renderer, fs_stacks_renderer, fs_crashes_renderer,
	fs_crash_renderer, fs_exceptions_renderer, fs_change_renderer, fs_baseline_renderer,
	fs_alerts_renderer, fs_forgotten_renderer, fs_memory_renderer;
extern const struct fs_renderer fs_groups_renderer, fs_calls_renderer, fs_diff_renderer, fs_releases_renderer,
	fs_outliers_renderer;

/* Other views of a CrashReply. */
extern const struct fs_renderer fs_crash_list_renderer, fs_crash_markdown_renderer;

/* NULL if `part` is there. */
FS_MUST_CHECK static inline struct fs_error *fs_reply_needs(const void *part, const char *name)
{
	return part ? NULL : fs_error_new(FS_MALFORMED, "the aggregator's answer lacks its %s", name);
}
