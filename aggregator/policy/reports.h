/* Which of a signature's reports are worth keeping. No I/O: every store calls these. */
#pragma once

#include "common/stack/stack.h"
#include "proto/crash.pb-c.h"

/* Of two reports of one death, the one with more is kept. Stored: never renumber. */
enum fs_detail {
	FS_DETAIL_NONE = 0, /* the death is only counted */
	FS_DETAIL_NO_THREADS = 1,
	FS_DETAIL_ABRIDGED = 2,
	FS_DETAIL_FULL = 3,
	FS_DETAIL_PERMANENT = 4, /* full, and stored by a release that kept every report */
};

enum fs_detail fs_report_detail(const Fs__Crash *crash);
/*
 * Equal for deaths that came by the same calls, whatever the rules skip. When new rules split a signature,
 * a death without a report goes where a report with its trail goes.
 */
FS_MUST_CHECK struct fs_error *fs_report_trail(const struct fs_stack *stack, uint64_t *ret);

enum {
	FS_KEPT_RECENT = 16,
	FS_KEPT_HOSTS = 16,
	FS_KEPT_RELEASES = 16,
	FS_KEPT_TRAILS = 64,
};

struct fs_kept_report {
	uint64_t key; /* the store's; greater for a later arrival */
	int64_t time;
	enum fs_detail detail;
	uint64_t host, release, trail; /* any numbers that tell them apart */
	bool keep;		       /* set beforehand for the signature's first */
};

/*
 * Sorts the reports, and sets `keep` on the most recent, and on the latest of each of the most recent hosts,
 * releases and trails.
 */
void fs_reports_choose(struct fs_kept_report *reports, size_t count);
