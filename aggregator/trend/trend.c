#include "aggregator/trend/trend.h"

#include "common/base/clock.h"

#define WARM_UP_MAX (10 * FS_MINUTE)
#define HORIZON (365 * FS_DAY)
/* An allocator's own steps are about this large. */
#define STEADY_GROWTH_MIN ((double)FS_MIB)

enum {
	WARM_UP_SHARE = 5, /* of its life */
	POINTS_MIN = 4,
	STEADY_POINTS_MIN = 8,
	QUARTERS = 4,
	PAIRS = QUARTERS * (QUARTERS - 1) / 2,
	UNEVENNESS_MAX = 4,
};

/* The lowest and highest of some points, at the time of the lowest. */
static struct fs_point join(struct fs_point earlier, struct fs_point later)
{
	return (struct fs_point){ later.low < earlier.low ? later.time : earlier.time,
				  FS_MIN(earlier.low, later.low), FS_MAX(earlier.high, later.high) };
}

/* One without a point keeps this. */
static const struct fs_point nothing = { 0, INT64_MAX, -1 };

static double seconds(int64_t duration)
{
	return (double)duration / FS_SECOND;
}

static double slope(const struct fs_point *from, const struct fs_point *to)
{
	return (double)(to->low - from->low) / seconds(to->time - from->time);
}

static int compare_slopes(const void *a, const void *b)
{
	return FS_COMPARE(*(const double *)a, *(const double *)b);
}

/* The median slope between the quarters' floors, if the curve keeps to it; else 0. */
static double steady_rate(const struct fs_point quarters[static QUARTERS], const struct fs_point *last)
{
	double slopes[PAIRS];
	size_t count = 0;
	for (size_t i = 0; i < QUARTERS; i++) {
		if (quarters[i].high < 0)
			return 0;
		for (size_t j = 0; j < i; j++)
			slopes[count++] = slope(&quarters[j], &quarters[i]);
	}
	qsort(slopes, PAIRS, sizeof *slopes, compare_slopes);
	double rate = (slopes[PAIRS / 2 - 1] + slopes[PAIRS / 2]) / 2, least = rate / UNEVENNESS_MAX;
	const struct fs_point *floor = &quarters[QUARTERS - 1];
	bool goes_on = (double)(last->low - floor->low) >= least * seconds(last->time - floor->time);
	return rate > 0 && slopes[0] >= least && goes_on ? rate : 0;
}

/* What no sawtooth with a tooth in each half can feign: a higher floor, or a size above the old peaks. */
static int64_t certain_growth(const struct fs_point quarters[static QUARTERS], const struct fs_point *last)
{
	struct fs_point early = join(quarters[0], quarters[1]), late = join(quarters[2], quarters[3]);
	if (quarters[QUARTERS - 1].high < quarters[0].low)
		return last->low - quarters[0].low;
	return FS_MAX(late.low - early.low, last->low - early.high);
}

struct fs_trend fs_trend_measure(const struct fs_point *points, size_t count, int64_t began)
{
	if (!count)
		return (struct fs_trend){ 0 };
	const struct fs_point *last = &points[count - 1];
	int64_t warm = began + FS_MIN((last->time - began) / WARM_UP_SHARE, WARM_UP_MAX);
	for (; count && points->time < warm; count--)
		points++;
	if (count < POINTS_MIN || last->time == points->time)
		return (struct fs_trend){ 0 };

	struct fs_trend trend = { .span = last->time - points->time };
	struct fs_point quarters[QUARTERS] = { nothing, nothing, nothing, nothing };
	for (size_t i = 0; i < count; i++) {
		size_t at = (size_t)((points[i].time - points->time) / (trend.span / QUARTERS + 1));
		quarters[at] = join(quarters[at], points[i]);
	}
	double rise = count >= STEADY_POINTS_MIN ? steady_rate(quarters, last) * seconds(trend.span) : 0;
	trend.steady = rise >= STEADY_GROWTH_MIN;
	trend.growth = certain_growth(quarters, last);
	if (trend.steady)
		trend.growth = FS_MAX(trend.growth, (int64_t)FS_MIN(rise, (double)FS_MEMORY_BYTES_MAX));
	trend.rate = (double)trend.growth / seconds(trend.span);
	return trend;
}

int64_t fs_trend_time_left(uint64_t used, uint64_t limit, double rate)
{
	if (used >= limit)
		return 0;
	double left = rate > 0 ? (double)(limit - used) / rate : seconds(HORIZON);
	return left < seconds(HORIZON) ? (int64_t)(left * FS_SECOND) : FS_NEVER;
}
