#include "proto/curve.h"

#include "common/base/clock.h"

#define KIB ((int64_t)FS_KIB)
/* In the year 2200, so that sums of times do not overflow. */
#define TIME_MAX_MS (84000 * (FS_DAY / FS_MILLISECOND))

/* Cells are aligned powers of two, so that each lies within the wider one that later takes its place. */
static bool share_cell(int64_t earlier, int64_t later, int64_t end, unsigned density)
{
	uint64_t widest = (uint64_t)((end - later) / FS_MILLISECOND) / density;
	int shift = widest ? 63 - __builtin_clzll(widest) : 0;
	return (earlier / FS_MILLISECOND) >> shift == (later / FS_MILLISECOND) >> shift;
}

void fs_curve_thin(fs_curve *curve, unsigned density)
{
	bool sorted = true;
	for (size_t i = 1; i < curve->count; i++)
		sorted &= curve->items[i - 1].time <= curve->items[i].time;
	if (!sorted)
		fs_array_sort(curve, fs_compare_leading_u64);
	int64_t end = curve->count ? curve->items[curve->count - 1].time : 0;
	size_t kept = 0;
	FS_ARRAY_EACH(point, curve) {
		struct fs_point *last = kept ? &curve->items[kept - 1] : NULL;
		if (!last || !share_cell(last->time, point->time, end, density)) {
			curve->items[kept++] = *point;
			continue;
		}
		last->time = point->low < last->low ? point->time : last->time;
		last->low = FS_MIN(last->low, point->low);
		last->high = FS_MAX(last->high, point->high);
	}
	curve->count = kept;
}

void fs_curve_slice(const struct fs_point *points, size_t point_count, int64_t since, uint64_t *out,
		    size_t count)
{
	int64_t span = point_count ? points[point_count - 1].time - since : 0, before = 0;
	size_t next = 0;
	for (; next < point_count && points[next].time < since; next++)
		before = points[next].high;
	for (size_t i = 0; i < count; i++) {
		int64_t end = since + (i + 1 == count ? span : span / (int64_t)count * (int64_t)(i + 1));
		int64_t highest = -1;
		for (; next < point_count && points[next].time <= end; next++) {
			before = points[next].high;
			highest = FS_MAX(highest, before);
		}
		out[i] = (uint64_t)(highest < 0 ? before : highest);
	}
}

struct fs_error *fs_curve_encode(struct fs_arena *arena, const fs_curve *curve, Fs__Curve **ret)
{
	Fs__Curve *message;
	FS_NEED(FS_MESSAGE_NEW(arena, message, curve) &&
		FS_ARENA_NEW(arena, message->steps_ms, curve->count) &&
		FS_ARENA_NEW(arena, message->lows_kib, curve->count) &&
		FS_ARENA_NEW(arena, message->spreads_kib, curve->count));
	message->n_steps_ms = message->n_lows_kib = message->n_spreads_kib = curve->count;
	struct fs_point before = { 0 };
	for (size_t i = 0; i < curve->count; before = curve->items[i++]) {
		const struct fs_point *point = &curve->items[i];
		message->steps_ms[i] =
			(uint64_t)(point->time / FS_MILLISECOND - before.time / FS_MILLISECOND);
		message->lows_kib[i] = point->low / KIB - before.low / KIB;
		message->spreads_kib[i] = (uint64_t)(point->high / KIB - point->low / KIB);
	}
	*ret = message;
	return NULL;
}

struct fs_error *fs_curve_decode(const Fs__Curve *message, fs_curve *out)
{
	const int64_t size_max = FS_MEMORY_BYTES_MAX / KIB;
	size_t count = message ? message->n_steps_ms : 0;
	if (!count || count > FS_CURVE_POINTS_MAX || message->n_lows_kib != count ||
	    message->n_spreads_kib != count)
		return fs_error_new(FS_MALFORMED, "a curve of memory needs 1 to %d whole points",
				    FS_CURVE_POINTS_MAX);
	FS_NEED(fs_array_reserve(out, out->count + count));
	int64_t time = 0, low = 0;
	for (size_t i = 0; i < count; i++) {
		int64_t change = message->lows_kib[i];
		if (message->steps_ms[i] > (uint64_t)(TIME_MAX_MS - time) || change < -low ||
		    change > size_max - low || message->spreads_kib[i] > (uint64_t)(size_max - low - change))
			return fs_error_new(FS_MALFORMED, "a point of a curve of memory is out of range");
		time += (int64_t)message->steps_ms[i];
		low += change;
		out->items[out->count++] =
			(struct fs_point){ time * FS_MILLISECOND, low * KIB,
					   (low + (int64_t)message->spreads_kib[i]) * KIB };
	}
	return NULL;
}
