/* Times as people type them. docs/cli.md lists the forms. */
#pragma once

#include "common/base/clock.h"

/* "Ago" stays relative, so that a wrong clock at the asking end does no harm. */
struct fs_moment {
	bool ago;
	int64_t value;	   /* a duration if `ago`, else a wall time */
	bool assumes_zone; /* the text named none, so it was read in this process's */
};

/* A time of day alone is the latest such. FS_USAGE also for one that daylight saving doubles or skips. */
FS_MUST_CHECK struct fs_error *fs_parse_moment(const char *text, struct fs_moment *ret);
/* Of the form only: whether a time of day is ambiguous depends on the range that it is in. */
FS_MUST_CHECK struct fs_error *fs_moment_check(const char *text);
/*
 * The two ends of a range; a NULL text leaves its moment zeroed. A time of day alone may also be on the day
 * of the other end. FS_USAGE if that gives two ranges, or if the range is reversed.
 */
FS_MUST_CHECK struct fs_error *fs_parse_range(const char *since, const char *until, int64_t now,
					      struct fs_moment ret[static 2]);

enum {
	FS_LOCAL_TIME_TEXT_MAX = 64
};

/* "2026-03-01 14:05:00 CET (+01:00)", in this process's zone. Returns `text`. */
const char *fs_format_local_time(int64_t time, char text[static FS_LOCAL_TIME_TEXT_MAX]);
