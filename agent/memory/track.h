/* What footprints.c and export.c share. */
#pragma once

#include "agent/memory/footprints.h"
#include "agent/memory/gauge.h"
#include "proto/curve.h"

/* One program's run in one process. */
struct track {
	pid_t pid;
	int64_t started, began; /* as in memory.proto, as is `image` */
	uint64_t image;
	uint64_t round;		  /* the last for which it was offered */
	int64_t offered;	  /* the time of that round */
	int64_t due, grows_until; /* the second is when it stops counting as growing fast */
	bool is_active;		  /* its size changed at its last reading, or it has run since */
	int64_t execed;		  /* the last exec that we were told of */

	/* The rest is set by the first reading. */
	int64_t first_read, last_read, limit_read;
	struct fs_gauge gauge;
	bool has_limit;
	Fs__MemoryLimit limit;
	struct fs_workload workload;
	char program[FS_NAME_MAX + 1];

	fs_curve unsent;
	int64_t sent;	 /* when it last went into a batch; 0 if it never has */
	int64_t retired; /* when it left the running ones */
	Fs__Footprint__End end;
	bool owes_end; /* it is retired, and has yet to be sent as that */
};

static inline struct fs_point fs_track_last_point(const struct track *track)
{
	int64_t size = (int64_t)fs_parts_size(&track->gauge.parts);
	return (struct fs_point){ track->last_read, size, size };
}

/* A process that lives for less is of no interest, unless it is killed for its memory. */
static inline bool fs_track_has_lasted(const struct fs_footprints *footprints, const struct track *track)
{
	return FS_MAX(track->last_read, track->offered) - track->began >=
	       FS_MIN(footprints->flush, 5 * FS_SECOND);
}
