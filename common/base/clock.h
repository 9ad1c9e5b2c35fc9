/* Times and durations, all in nanoseconds. Wall times count from the Unix epoch. */
#pragma once

#include "common/base/error.h"

#define FS_MILLISECOND INT64_C(1000000)
#define FS_SECOND (1000 * FS_MILLISECOND)
#define FS_MINUTE (60 * FS_SECOND)
#define FS_HOUR (60 * FS_MINUTE)
#define FS_DAY (24 * FS_HOUR)
#define FS_NEVER INT64_MAX
/* Of what a user types: keeps every sum of two times or durations inside 64 bits. */
#define FS_SPAN_MAX (140 * 365 * FS_DAY)

int64_t fs_clock_wall(void);
/* Never steps, and counts through a suspend. Every deadline is on this clock. */
int64_t fs_clock_boot(void);
/* How far that is ahead of CLOCK_MONOTONIC. */
int64_t fs_clock_suspended(void);
/* The CPU time of the calling thread, which being preempted adds nothing to. */
int64_t fs_clock_work(void);
/* A timeout for poll that ends at or just after `deadline`: 0 when it has passed, -1 for FS_NEVER. */
int fs_poll_timeout(int64_t deadline);
/* Waits for a signal or `deadline`, and may return early. False once the deadline has passed. */
bool fs_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline);

enum {
	FS_TIME_TEXT_MAX = 40
};

/* RFC 3339 in UTC, to the millisecond. Returns `text`. */
const char *fs_format_time(int64_t time, char text[static FS_TIME_TEXT_MAX]);
/* The two largest units, as in "250ms", "45s" or "1h30m". Returns `text`. */
const char *fs_format_duration(int64_t duration, char text[static FS_TIME_TEXT_MAX]);
/* "500ms", "1.5s", "1h30m", "2d", "1w", "2 hours". A bare number other than 0 is refused, as its unit is
 * unknown. */
FS_MUST_CHECK struct fs_error *fs_parse_duration(const char *text, int64_t *ret);
