/* What an inspection found, as text or as JSON. Nothing in it is trusted. */
#pragma once

#include "cli/render/frames.h"
#include "proto/inspect.pb-c.h"

struct fs_view {
	const char *host;
	bool remote; /* the text names the host */
	bool json;
	bool one_line;		      /* of JSON, as more may follow */
	bool locals, objects, awaits; /* they were asked for */
	uint64_t stacks_max;	      /* in a sample's text; 0 for all */
};

FS_MUST_CHECK struct fs_error *fs_sample_render(struct fs_page *page, const struct fs_view *view,
						const Fs__SampleReport *report);
FS_MUST_CHECK struct fs_error *fs_snapshot_render(struct fs_page *page, const struct fs_view *view,
						  const Fs__Snapshot *snapshot);
FS_MUST_CHECK struct fs_error *fs_hit_render(struct fs_page *page, const struct fs_view *view,
					     const Fs__Hit *hit);

/* Checks the snapshot, and gives the stack of each of its threads. */
FS_MUST_CHECK struct fs_error *fs_snapshot_decode(struct fs_arena *arena, const Fs__Snapshot *snapshot,
						  struct fs_stack **ret);
/* "nginx (PID 8132, 32-bit) on web-1" */
const char *fs_process_text(struct fs_page *page, const struct fs_view *view,
			    const Fs__ProcessIdentity *process);
/* `8133 "worker"`, with the ID that its own namespace gives it. */
const char *fs_thread_text(struct fs_page *page, uint32_t tid, uint32_t inner_tid, const char *name);
/* "85 µs", "1.2 ms", "3.40 s" */
const char *fs_short_time_text(struct fs_page *page, int64_t duration);

FS_MUST_CHECK static inline struct fs_error *fs_report_needs(const void *part, const char *name)
{
	return part ? NULL : fs_error_new(FS_MALFORMED, "the inspector's report lacks its %s", name);
}
