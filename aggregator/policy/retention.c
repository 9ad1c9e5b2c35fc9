#include "aggregator/policy/retention.h"

#include "common/base/hash.h"

/* Across a reboot only the wall clock tells the time. More than this may be a wrong date. */
#define REBOOT_MAX FS_HOUR
#define DRIFT_MAX FS_MINUTE

enum {
	SQUEEZE_PARTS = 8 /* one squeeze takes one of so many parts of what a tier may give up */
};

static const int64_t grains[FS_TIER_COUNT] = { 5 * FS_MINUTE, FS_HOUR, FS_DAY, FS_DAY, FS_MINUTE, FS_MINUTE };

void fs_cleanup_age_clock(struct fs_age_clock *clock)
{
	fs_array_fini(&clock->stretches);
}

struct fs_error *fs_age_clock_tick(struct fs_age_clock *clock, const Fs__Clocks *now)
{
	if (!clock->stretches.count)
		FS_NEED(fs_array_push(&clock->stretches,
				      (struct fs_clock_stretch){ clock->ran, clock->wall }));
	struct fs_hash boot = fs_hash_bytes(now->boot_id, strlen(now->boot_id));
	int64_t tag = *now->boot_id ? (int64_t)fs_hash_short(&boot) : 0, passed = now->wall_ns - clock->wall;
	if (tag && tag == clock->boot_tag && now->boot_ns >= clock->boot)
		clock->ran += now->boot_ns - clock->boot;
	else if (passed >= 0 && passed <= REBOOT_MAX)
		clock->ran += passed;
	clock->wall = now->wall_ns;
	clock->boot = now->boot_ns;
	clock->boot_tag = tag;
	struct fs_clock_stretch last = clock->stretches.items[clock->stretches.count - 1];
	FS_NEED(llabs((clock->wall - last.wall) - (clock->ran - last.ran)) <= DRIFT_MAX ||
		fs_array_push(&clock->stretches, (struct fs_clock_stretch){ clock->ran, clock->wall }));
	return NULL;
}

/* The lowest that the wall clock has read within that time. */
int64_t fs_age_clock_horizon(const struct fs_age_clock *clock, int64_t age)
{
	int64_t then = clock->ran - age, horizon = clock->wall - age;
	for (size_t i = clock->stretches.count; i--;) {
		struct fs_clock_stretch stretch = clock->stretches.items[i];
		if (stretch.ran <= then || !i)
			return FS_MAX(FS_MIN(horizon, stretch.wall + (then - stretch.ran)), 0);
		horizon = FS_MIN(horizon, stretch.wall);
	}
	return 0;
}

/* What goes at one resolution goes at all finer ones. */
static void settle(struct fs_horizons *horizons)
{
	for (size_t tier = FS_TIER_COUNT; tier--;) {
		horizons->of[tier] -= horizons->of[tier] % grains[tier];
		if (tier < FS_TIER_DAYS)
			horizons->of[tier] = FS_MAX(horizons->of[tier], horizons->of[tier + 1]);
	}
}

struct fs_horizons fs_retention_horizons(const struct fs_retention *retention,
					 const struct fs_age_clock *clock)
{
	struct fs_horizons horizons = { 0 };
	for (size_t tier = 0; tier < FS_TIER_COUNT; tier++)
		if (retention->ages[tier])
			horizons.of[tier] = fs_age_clock_horizon(clock, retention->ages[tier]);
	settle(&horizons);
	return horizons;
}

void fs_horizons_join(struct fs_horizons *horizons, const struct fs_horizons *other)
{
	for (size_t tier = 0; tier < FS_TIER_COUNT; tier++)
		horizons->of[tier] = FS_MAX(horizons->of[tier], other->of[tier]);
}

bool fs_horizons_squeeze(struct fs_horizons *horizons, const struct fs_age_clock *clock, int64_t oldest)
{
	/* In turn, each tier gives up all but that much. Resolution goes before any sample or death does. */
	static const struct {
		enum fs_tier tier;
		int64_t spared;
	} rungs[] = {
		{ FS_TIER_BATCHES, FS_HOUR },  { FS_TIER_MINUTES, FS_DAY },
		{ FS_TIER_HOURS, 7 * FS_DAY }, { FS_TIER_BATCHES, 10 * FS_MINUTE },
		{ FS_TIER_MINUTES, FS_HOUR },  { FS_TIER_HOURS, FS_DAY },
		{ FS_TIER_DAYS, 30 * FS_DAY }, { FS_TIER_CRASHES, 30 * FS_DAY },
		{ FS_TIER_DAYS, 7 * FS_DAY },  { FS_TIER_CRASHES, 7 * FS_DAY },
		{ FS_TIER_DAYS, FS_DAY },      { FS_TIER_CRASHES, FS_DAY },
	};
	for (size_t i = 0; i < FS_COUNT(rungs); i++) {
		int64_t *horizon = &horizons->of[rungs[i].tier], grain = grains[rungs[i].tier];
		int64_t from = FS_MAX(*horizon, oldest - oldest % grain),
			limit = fs_age_clock_horizon(clock, rungs[i].spared);
		/* Or the passing of time alone would keep the first rungs busy. */
		if (limit - from < FS_MAX(grain, 5 * FS_MINUTE))
			continue;
		*horizon = from + FS_MAX((limit - from) / SQUEEZE_PARTS, FS_MAX(grain, 5 * FS_MINUTE));
		settle(horizons);
		return true;
	}
	return false;
}
