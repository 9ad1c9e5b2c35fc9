/*
 * A process's size over time, kept finely near its end and ever more coarsely before. So its cost grows only
 * with the logarithm of its span, and the moments before a death stay as they were read.
 */
#pragma once

#include "common/base/array.h"
#include "proto/memory.pb-c.h"
#include "proto/message.h"

/* Far above real use, and far enough below 64 bits for sums. */
#define FS_MEMORY_BYTES_MAX (INT64_C(1) << 52)

/* Of a ProcessMemory. */
#define FS_STATE_RUNNING "running"
#define FS_STATE_UNSEEN "unseen"
#define FS_STATE_ENDED "ended"
#define FS_STATE_REPLACED "replaced"
#define FS_STATE_OOM_KILLED "oom-killed"

enum {
	FS_CURVE_DENSITY = 16, /* of a stored curve; see fs_curve_thin */
	FS_CURVE_POINTS_MAX = 2048,
};

/* One reading; or several, at the time of the lowest. Encoding keeps milliseconds and KiB. */
struct fs_point {
	int64_t time; /* not negative */
	int64_t low, high;
};

/* Oldest first. Zeroed, it is empty. */
typedef FS_ARRAY(struct fs_point) fs_curve;

/*
 * Sorts the points, and joins neighbours into cells that span at most 1/density of their distance from the
 * last point. That leaves `density` points for each doubling of the distance, and loses no peak or trough.
 */
void fs_curve_thin(fs_curve *curve, unsigned density);
/*
 * The highest size in each of `count` equal slices of the time from `since` to the last point. A slice
 * without a point has the size of the point before it, or 0.
 */
void fs_curve_slice(const struct fs_point *points, size_t point_count, int64_t since, uint64_t *out,
		    size_t count);

FS_MUST_CHECK struct fs_error *fs_curve_encode(struct fs_arena *arena, const fs_curve *curve,
					       Fs__Curve **ret);
/* Appends at least one point to `out`. FS_MALFORMED: `message` is NULL, empty or out of range. */
FS_MUST_CHECK struct fs_error *fs_curve_decode(const Fs__Curve *message, fs_curve *out);

/* What a curve follows: the memory that is the process's own, wherever the kernel has put it. */
static inline uint64_t fs_parts_size(const Fs__MemoryParts *parts)
{
	return parts->anonymous + parts->swap;
}
