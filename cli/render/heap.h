/* The answers of the `heap` commands. */
#pragma once

#include "cli/render/inspection.h"

/* What one question adds to the heading that all have. */
struct fs_heap_renderer {
	struct fs_error *(*text)(struct fs_page *page, const Fs__HeapReport *report);
	struct fs_error *(*json)(struct fs_page *page, const Fs__HeapReport *report, json_t **ret);
};

extern const struct fs_heap_renderer fs_heap_stat_renderer, fs_heap_list_renderer, fs_heap_root_renderer,
	fs_heap_why_renderer, fs_heap_show_renderer, fs_heap_exceptions_renderer;

/* FS_MALFORMED: a holder or an exception lacks a part. Call it first. */
FS_MUST_CHECK struct fs_error *fs_heap_report_check(const Fs__HeapReport *report);
FS_MUST_CHECK struct fs_error *fs_heap_render(struct fs_page *page, const struct fs_view *view,
					      const struct fs_heap_renderer *renderer,
					      const Fs__HeapReport *report);

/* For the renderers. */

json_t *fs_heap_object_json(const Fs__HeapObject *object);
json_t *fs_heap_objects_json(Fs__HeapObject *const *objects, size_t count);
/* Each is {KEY: its name, count, bytes}. */
json_t *fs_heap_tallies_json(const char *key, Fs__HeapTally *const *tallies, size_t count);
/* "System.Byte[] 0x7f10a8, 128.0 MiB" */
const char *fs_heap_object_text(struct fs_page *page, const Fs__HeapObject *object);
/* "3 objects", or "3 blocks" */
const char *fs_heap_count_text(struct fs_page *page, const Fs__HeapReport *report, uint64_t count);
/* Says how to see the rest, if `shown` rows are not all. */
void fs_heap_more(struct fs_page *page, const Fs__HeapReport *report, size_t shown, const char *things);
