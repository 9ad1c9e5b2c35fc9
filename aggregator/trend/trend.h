/* Whether a curve of memory grows, and how fast. Pure functions; docs/memory.md gives the rules. */
#pragma once

#include "proto/curve.h"

/* Zeroed, it says that there are too few points to tell. */
struct fs_trend {
	int64_t span;	/* that was judged */
	int64_t growth; /* in bytes, over the span; neither a sawtooth nor a warm-up is any */
	double rate;	/* in bytes a second */
	bool steady;	/* it rose in every part of the span, and has not stopped */
};

/* `points` are those of the range, oldest first. `began` is when the program started. */
struct fs_trend fs_trend_measure(const struct fs_point *points, size_t count, int64_t began);
/* How long until `used` reaches `limit` at that rate: 0 if it has, and FS_NEVER if not within a year. */
int64_t fs_trend_time_left(uint64_t used, uint64_t limit, double rate);
