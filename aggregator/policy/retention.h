/* What is old enough to go. No I/O: every store calls these. */
#pragma once

#include "common/base/array.h"
#include "common/base/clock.h"
#include "proto/envelope.pb-c.h"

/* The first four are the resolutions of profiles, the finest first. */
enum fs_tier {
	FS_TIER_BATCHES,
	FS_TIER_MINUTES,
	FS_TIER_HOURS,
	FS_TIER_DAYS,
	FS_TIER_CRASHES,
	FS_TIER_AUDIT,
	FS_TIER_COUNT
};

/* Zeroed, it keeps everything. */
struct fs_retention {
	int64_t ages[FS_TIER_COUNT]; /* 0 for ever */
	uint64_t size_max;	     /* 0 for any */
	bool keeps_throw_sites;	     /* lest an old exception alert as new */
};

/* For each tier, the time before which it may go; 0 if none may. */
struct fs_horizons {
	int64_t of[FS_TIER_COUNT];
};

/* From `ran` on, the wall clock kept step with the time that really passed. */
struct fs_clock_stretch {
	int64_t ran, wall;
};

/*
 * A clock that no setting of the date advances. `ran` counts only time that is known to have passed, so data
 * is at least as old as it says. A store keeps all of this.
 */
struct fs_age_clock {
	int64_t ran;
	int64_t wall, boot;			     /* at the last tick */
	int64_t boot_tag;			     /* stands for the boot's ID; 0 if that is unknown */
	FS_ARRAY(struct fs_clock_stretch) stretches; /* the oldest first */
};

void fs_cleanup_age_clock(struct fs_age_clock *clock);
/* Before the first tick only `wall` is set, to the last time that the store knows of. May add stretches. */
FS_MUST_CHECK struct fs_error *fs_age_clock_tick(struct fs_age_clock *clock, const Fs__Clocks *now);
/* All that is dated before this is at least `age` old, by this clock and by the wall's. After a tick. */
int64_t fs_age_clock_horizon(const struct fs_age_clock *clock, int64_t age);

/* Each is the start of a span of the next coarser tier, and none is later than that of a finer one. */
struct fs_horizons fs_retention_horizons(const struct fs_retention *retention,
					 const struct fs_age_clock *clock);
/* Moves each horizon that is earlier than that of `other` up to it. */
void fs_horizons_join(struct fs_horizons *horizons, const struct fs_horizons *other);
/*
 * For a store that is too large, and has nothing from before `oldest`: moves the horizon of what is least
 * missed a little. False if all that is left must stay.
 */
bool fs_horizons_squeeze(struct fs_horizons *horizons, const struct fs_age_clock *clock, int64_t oldest);
