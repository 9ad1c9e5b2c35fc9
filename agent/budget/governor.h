/* Decides, from what the agent uses, by how much to lower its rate and when to shed caches. No I/O. */
#pragma once

#include "common/base/clock.h"

#define FS_GOVERNOR_INTERVAL FS_SECOND

enum fs_shortage {
	FS_SHORT_OF_NOTHING,
	FS_SHORT_OF_CPU,
	FS_SHORT_OF_MEMORY,
};

/* Since the last look. */
struct fs_spending {
	int64_t elapsed, cpu;
	int64_t sampling; /* the part of the CPU time that grows with the rate */
	uint64_t memory;  /* now, after any shedding */
	bool has_shed;
};

/* Read-only outside governor.c. */
struct fs_governor {
	double cpu_share;      /* of one core; 0 for no bound */
	uint64_t memory_limit; /* likewise */
	unsigned slowdown_max;

	unsigned slowdown; /* a power of two, by which the rate is divided */
	enum fs_shortage shortage;
	int64_t credit; /* CPU time that may be spent beyond the budget */
	unsigned looks_over, looks_with_room;
	int64_t next_shedding, shedding_interval;
};

struct fs_governor fs_governor_make(double cpu_share, uint64_t memory_limit, uint64_t hz);
/* If so, shed at once. Caches fill again, so it asks ever more seldom while memory stays short. */
bool fs_governor_wants_shedding(struct fs_governor *governor, uint64_t memory, int64_t now);
/* Call every FS_GOVERNOR_INTERVAL. May change `slowdown` and `shortage`. */
void fs_governor_look(struct fs_governor *governor, const struct fs_spending *spending);
