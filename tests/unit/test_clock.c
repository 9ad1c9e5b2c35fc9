#include <time.h>

#include "aggregator/ingest/transit.h"
#include "common/base/moment.h"
#include "proto/clocks.h"
#include "tests/unit/support.h"

#define MARCH_FIRST (1772373900 * FS_SECOND) /* 2026-03-01T14:05:00Z */

TEST(durations_need_a_unit)
{
	const char *const same[] = { "90m", "1h30m", "1.5h", "1H 30M", "5400s", "5400000ms" };
	const char *const bad[] = { "", "10", "m", "-5m", "1x", "1..5s", "1e3s", "999999w" };
	int64_t duration = 0;
	char text[FS_TIME_TEXT_MAX];
	for (size_t i = 0; i < FS_COUNT(same); i++) {
		assert_ok(fs_parse_duration(same[i], &duration));
		assert_string_equal(fs_format_duration(duration, text), "1h30m");
	}
	for (size_t i = 0; i < FS_COUNT(bad); i++)
		assert_fails(fs_parse_duration(bad[i], &duration), FS_USAGE, "is not a duration");
}

TEST(a_time_is_local_unless_it_has_a_zone)
{
	const char *const same[] = { "2026-03-01T14:05:00Z", "2026-03-01t14:05z", "2026-03-01T15:05:00+01:00",
				     "2026-03-01 16:05", "1772373900" };
	const char *const bad[] = { "2026-02-30", "2026-03-01 25:00", "01/02/2026", "5",
				    "2026-03-01 14:05 x" };
	struct fs_moment moment;
	setenv("TZ", "EET-2", 1);
	tzset();
	for (size_t i = 0; i < FS_COUNT(same); i++) {
		assert_ok(fs_parse_moment(same[i], &moment));
		assert_true(!moment.ago && moment.value == MARCH_FIRST);
	}
	for (size_t i = 0; i < FS_COUNT(bad); i++)
		assert_fails(fs_parse_moment(bad[i], &moment), FS_USAGE, "is not a time");
	char text[FS_TIME_TEXT_MAX];
	assert_ok(fs_parse_moment("2026-03-01T14:05:00.250Z", &moment));
	assert_string_equal(fs_format_time(moment.value, text), "2026-03-01T14:05:00.250Z");
}

static Fs__Clocks clocks(const char *boot_id, int64_t boot, int64_t wall)
{
	Fs__Clocks made = FS__CLOCKS__INIT;
	made.boot_id = boot_id;
	made.boot_ns = boot;
	made.wall_ns = wall;
	return made;
}

TEST(within_a_boot_a_wrong_or_stepping_wall_clock_does_not_matter)
{
	Fs__Clocks then = clocks("a", FS_HOUR, 0),
		   sent = clocks("a", FS_HOUR + FS_MINUTE, MARCH_FIRST + 2 * FS_HOUR);
	assert_int_equal(fs_clocks_translate(&then, &sent, MARCH_FIRST), MARCH_FIRST - FS_MINUTE);
}

TEST(across_boots_the_skew_is_taken_off_and_the_time_is_before_this_boot)
{
	Fs__Clocks then = clocks("a", FS_DAY, MARCH_FIRST - 3 * FS_HOUR),
		   sent = clocks("b", FS_MINUTE, MARCH_FIRST - 2 * FS_HOUR);
	assert_int_equal(fs_clocks_translate(&then, &sent, MARCH_FIRST), MARCH_FIRST - FS_HOUR);
	sent.wall_ns = 0;
	assert_int_equal(fs_clocks_translate(&then, &sent, MARCH_FIRST), MARCH_FIRST - FS_MINUTE);
}

TEST(time_in_transit_is_told_from_a_clock_that_jumped)
{
	struct fs_transit transit = FS_TRANSIT_INIT;
	Fs__Clocks sender = clocks("a", 0, 0);
	assert_int_equal(fs_transit_delay(&transit, &sender, FS_DAY), 0);
	sender.boot_ns = 10 * FS_SECOND;
	assert_in_range(fs_transit_delay(&transit, &sender, FS_DAY + 22 * FS_SECOND), 11900 * FS_MILLISECOND,
			12 * FS_SECOND);
	assert_int_equal(fs_transit_delay(&transit, &sender, FS_DAY + FS_HOUR), 0);
	fs_transit_fini(&transit);
}

RUN_CASES(CASE(durations_need_a_unit), CASE(a_time_is_local_unless_it_has_a_zone),
	  CASE(within_a_boot_a_wrong_or_stepping_wall_clock_does_not_matter),
	  CASE(across_boots_the_skew_is_taken_off_and_the_time_is_before_this_boot),
	  CASE(time_in_transit_is_told_from_a_clock_that_jumped))
