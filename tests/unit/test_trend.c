/* The arithmetic of memory: curves as the store thins them, and what is made of those. */
#include "aggregator/trend/trend.h"
#include "common/base/clock.h"
#include "tests/unit/support.h"

#define START (20000 * FS_DAY)
#define MIB ((int64_t)FS_MIB)

typedef int64_t shape(int64_t second);

static int64_t period, phase;

static int64_t flat(int64_t second FS_UNUSED)
{
	return 500 * MIB;
}

static int64_t leak(int64_t second)
{
	return 100 * MIB + second * 10240;
}

static int64_t sawtooth(int64_t second)
{
	return 100 * MIB + (second + phase) % period * 400 * MIB / period;
}

static int64_t leaking_sawtooth(int64_t second)
{
	return sawtooth(second) + leak(second);
}

static int64_t warm_up(int64_t second)
{
	return FS_MIN(second, 300) * MIB;
}

static int64_t late_leak(int64_t second)
{
	return (100 + FS_MAX(second - 3300, 0)) * MIB;
}

static int64_t stopped_leak(int64_t second)
{
	return leak(FS_MIN(second, 2750));
}

static int64_t drop(int64_t second)
{
	return (second < 1500 ? 300 : 100) * MIB;
}

/* A reading every 2 s, thinned each minute. */
static void record(shape *size, int64_t seconds, fs_curve *out)
{
	for (int64_t second = 0; second <= seconds; second += 2) {
		require(fs_array_push(
			out, (struct fs_point){ START + second * FS_SECOND, size(second), size(second) }));
		if (second % 60 == 0)
			fs_curve_thin(out, FS_CURVE_DENSITY);
	}
}

static struct fs_trend over_an_hour(shape *size, int64_t began)
{
	FS_AUTO(array) fs_curve curve = { 0 };
	record(size, 3600, &curve);
	return fs_trend_measure(curve.items, curve.count, began);
}

TEST(a_leak_has_its_rate_with_or_without_a_sawtooth)
{
	struct fs_trend trend = over_an_hour(leak, 0);
	assert_true(trend.steady);
	assert_in_range(trend.growth, 3600 * 10240 - 1, 3600 * 10240 + 1);
	assert_in_range(trend.rate, 10239, 10240);
	for (period = 60, phase = 0; period <= 840; period += 60, phase += 34) {
		trend = over_an_hour(leaking_sawtooth, 0);
		assert_true(trend.steady);
		assert_in_range(trend.rate, 10200, 10280);
	}
}

TEST(a_sawtooth_is_no_growth_wherever_the_range_cuts_it)
{
	for (period = 20; period <= 1700; period += 140) {
		for (phase = 0; phase < period; phase += period / 20 * 2) {
			struct fs_trend trend = over_an_hour(sawtooth, 0);
			assert_false(trend.steady);
			assert_int_equal(trend.growth, 0);
		}
	}
}

TEST(a_warm_up_is_no_growth_in_a_program_that_has_just_begun)
{
	assert_int_equal(over_an_hour(warm_up, START).growth, 0);
	assert_int_equal(over_an_hour(warm_up, 0).growth, 300 * MIB);
	assert_int_equal(over_an_hour(flat, START).growth, 0);
}

TEST(a_change_that_is_not_steady_counts_but_foretells_nothing)
{
	struct fs_trend late = over_an_hour(late_leak, 0), stopped = over_an_hour(stopped_leak, 0);
	assert_int_equal(late.growth, 300 * MIB);
	assert_true(stopped.growth > 10 * MIB);
	assert_false(late.steady || stopped.steady);
	assert_int_equal(over_an_hour(drop, 0).growth, -200 * MIB);
}

TEST(a_few_points_tell_nothing)
{
	FS_AUTO(array) fs_curve curve = { 0 };
	record(leak, 4, &curve);
	for (size_t count = 0; count <= curve.count; count++)
		assert_int_equal(fs_trend_measure(curve.items, count, 0).span, 0);
}

TEST(the_time_left_is_the_room_over_the_rate)
{
	assert_int_equal(fs_trend_time_left(400, 1000, 10), FS_MINUTE);
	assert_int_equal(fs_trend_time_left(1001, 1000, 10), 0);
	assert_int_equal(fs_trend_time_left(400, 1000, 0), FS_NEVER);
	assert_int_equal(fs_trend_time_left(400, UINT64_C(1) << 50, 1e-9), FS_NEVER);
}

TEST(a_month_takes_few_points_and_keeps_its_extremes_and_its_last_minute)
{
	FS_AUTO(array) fs_curve curve = { 0 };
	period = 1000;
	phase = 0;
	record(sawtooth, 30 * 86400, &curve);
	assert_in_range(curve.count, 200, 300);
	assert_int_equal(curve.items[0].low, sawtooth(0));
	assert_int_equal(curve.items[0].high, sawtooth(998));
	assert_int_equal(curve.items[curve.count - 31].time, START + 30 * FS_DAY - FS_MINUTE);
}

TEST(slices_have_the_highest_size_and_fill_gaps_from_before)
{
	const struct fs_point points[] = { { 5, 1, 1 }, { 11, 2, 9 }, { 12, 3, 3 }, { 50, 4, 4 } };
	uint64_t slices[4];
	fs_curve_slice(points, FS_COUNT(points), 10, slices, FS_COUNT(slices));
	assert_memory_equal(slices, ((uint64_t[]){ 9, 3, 3, 4 }), sizeof slices);
}

TEST(a_curve_reads_back_and_one_out_of_range_is_refused)
{
	FS_AUTO(array) fs_curve curve = { 0 };
	FS_AUTO(array) fs_curve back = { 0 };
	Fs__Curve *message = NULL;
	record(drop, 3600, &curve);
	assert_ok(fs_curve_encode(&arena, &curve, &message));
	assert_ok(fs_curve_decode(message, &back));
	assert_int_equal(back.count, curve.count);
	assert_memory_equal(back.items, curve.items, curve.count * sizeof *curve.items);
	for (int fault = 0; fault < 5; fault++) {
		assert_ok(fs_curve_encode(&arena, &curve, &message));
		message->steps_ms[1] = fault == 0 ? UINT64_MAX : 1;
		message->lows_kib[1] = fault == 1 ? INT64_MIN : fault == 2 ? INT64_MAX : 0;
		message->spreads_kib[1] = fault == 3 ? UINT64_MAX : 0;
		message->n_lows_kib -= fault == 4;
		assert_fails(fs_curve_decode(message, &back), FS_MALFORMED, "curve");
	}
}

RUN_CASES(CASE(a_leak_has_its_rate_with_or_without_a_sawtooth),
	  CASE(a_sawtooth_is_no_growth_wherever_the_range_cuts_it),
	  CASE(a_warm_up_is_no_growth_in_a_program_that_has_just_begun),
	  CASE(a_change_that_is_not_steady_counts_but_foretells_nothing), CASE(a_few_points_tell_nothing),
	  CASE(the_time_left_is_the_room_over_the_rate),
	  CASE(a_month_takes_few_points_and_keeps_its_extremes_and_its_last_minute),
	  CASE(slices_have_the_highest_size_and_fill_gaps_from_before),
	  CASE(a_curve_reads_back_and_one_out_of_range_is_refused))
