#include "common/base/moment.h"
#include "tests/unit/support.h"

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define HAVANA "CST5CDT,M3.2.0/0,M11.1.0/1" /* where the clocks change at midnight */

static int64_t now;

static void it_is(const char *zone, const char *time)
{
	struct fs_moment moment;
	setenv("TZ", zone, 1);
	assert_ok(fs_parse_moment(time, &moment));
	now = moment.value;
}

static void assert_end(struct fs_moment end, const char *utc)
{
	char text[FS_TIME_TEXT_MAX];
	fs_format_time(end.ago ? now - end.value : end.value, text);
	text[strlen(utc)] = '\0';
	assert_string_equal(text, utc);
}

static void assert_range(const char *since, const char *until, const char *first, const char *last)
{
	struct fs_moment ends[2];
	assert_ok(fs_parse_range(since, until, now, ends));
	assert_end(ends[0], first);
	assert_end(ends[1], last);
}

static void assert_refused(const char *since, const char *until, const char *cause)
{
	struct fs_moment ends[2];
	assert_fails(fs_parse_range(since, until, now, ends), FS_USAGE, cause);
}

TEST(every_form_of_a_time_is_read)
{
	it_is(BERLIN, "2026-03-02 03:00");
	const char *const same[] = { "14:05",
				     " 14:05:00 ",
				     "Yesterday 14:05",
				     "13:05Z",
				     "13:05 utc",
				     "8:05-05",
				     "2026-03-01 14:05",
				     "2026-3-1T14:05",
				     "2026-03-01 13:05:00 UTC",
				     "2026-03-01T18:35:00+0530",
				     "2026-03-01 15:05 UTC+2",
				     "1772370300",
				     "@1772370300",
				     "12h55m",
				     "775 minutes ago",
				     "12 hours 55 min" };
	for (size_t i = 0; i < FS_COUNT(same); i++)
		assert_range(same[i], NULL, "2026-03-01T13:05:00.000", "");
	assert_range("yesterday", "today", "2026-02-28T23:00", "2026-03-01T23:00");
}

TEST(what_is_no_time_is_refused_at_every_length)
{
	it_is(BERLIN, "2026-03-02 03:00");
	const char *const bad[] = {
		"",	      " ",	    "ago",	  " ago",	   "14",     "24:00",	 "14:5",
		"14:60",      "2026-00-10", "2026-02-29", "2026-03-01T",   "14:05+", "14:05+25", "todays",
		"1969-12-31", "9999-12-31", "0000-01-01", "1772370300000", "-5m",    "14:05 pm"
	};
	for (size_t i = 0; i < FS_COUNT(bad); i++)
		assert_refused(bad[i], NULL, "is not a time");
	assert_refused("01/03/2026", NULL, "whether the day or the month is first");
	assert_refused("14:05 CST", NULL, "zones share such names");
	const char whole[] = "2026-03-01T14:05:00.123456789012345678901234567890+01:00";
	for (size_t length = 0; length < sizeof whole; length++) {
		struct fs_moment moment;
		char *cut = strndup(whole, length);
		fs_error_free(fs_parse_moment(cut, &moment));
		free(cut);
	}
}

TEST(a_time_of_day_takes_the_day_that_makes_a_range)
{
	it_is("UTC0", "2026-03-02 03:00");
	assert_range("23:00", "01:00", "2026-03-01T23:00", "2026-03-02T01:00");
	assert_range("14:00", "15:00", "2026-03-01T14:00", "2026-03-01T15:00");
	assert_range("02:30", "03:30", "2026-03-02T02:30", "2026-03-02T03:30");
	assert_range("yesterday 23:00", "01:00", "2026-03-01T23:00", "2026-03-02T01:00");
	assert_range("14:00", "2026-02-10 15:00", "2026-02-10T14:00", "2026-02-10T15:00");
	assert_refused("2026-02-10 14:00", "15:00",
		       "'15:00' may be 2026-02-10 15:00:00 UTC or 2026-03-01 15:00:00 UTC");
	assert_refused("02:00", "01:00", "the range is reversed");
	assert_refused("1h", "2h", "the range is reversed");
	assert_refused("yesterday", "yesterday", "the range is empty");
}

TEST(daylight_saving_doubles_and_skips_an_hour)
{
	it_is(BERLIN, "2026-10-25 04:00");
	assert_refused("2026-10-25 02:30", NULL,
		       "came twice, as the clocks were put back; fix: add the offset, +02:00 or +01:00");
	assert_refused("02:00", NULL, "came twice");
	assert_refused("2026-03-29 02:30", NULL, "does not exist");
	assert_range("02:30+02:00", "02:30+01:00", "2026-10-25T00:30", "2026-10-25T01:30");
	assert_range("01:59", "03:00", "2026-10-24T23:59", "2026-10-25T02:00");
	it_is(BERLIN, "2026-10-26 00:30");
	assert_range("yesterday", "today", "2026-10-24T22:00", "2026-10-25T23:00");
	it_is(HAVANA, "2026-12-01");
	assert_range("2026-03-08", "2026-11-01", "2026-03-08T05:00", "2026-11-01T04:00");
}

RUN_CASES(CASE(every_form_of_a_time_is_read), CASE(what_is_no_time_is_refused_at_every_length),
	  CASE(a_time_of_day_takes_the_day_that_makes_a_range),
	  CASE(daylight_saving_doubles_and_skips_an_hour))
