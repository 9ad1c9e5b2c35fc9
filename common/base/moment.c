#include "common/base/moment.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>

#include "common/base/text.h"

#define FORMS "write 90m, 2d, yesterday, 14:05, '2026-03-01 14:05' or 2026-03-01T14:05:00Z"

enum {
	DAY = 24 * 60 * 60,
	/* A smaller number is more likely a duration that lacks its unit than a day in the 1970s. */
	EPOCH_MIN = 100000000,
	TEXT_MAX = 80,
};

/* What a text says, before a day and a zone are found for it. */
struct typed {
	const char *text;
	enum {
		EXACT,
		DATED,
		DAYS_BACK,
		TIME_ALONE
	} form;
	struct fs_moment exact;
	time_t date; /* its midnight, as if it were in UTC */
	int days_back;
	bool has_time, has_offset;
	int seconds, offset; /* of the day; east of UTC */
	int64_t fraction;
};

static bool take(const char **rest, const char *word)
{
	bool found = strncasecmp(*rest, word, strlen(word)) == 0;
	*rest += found ? strlen(word) : 0;
	return found;
}

static bool take_number(const char **rest, int least_digits, int most_digits, int max, int *ret)
{
	int digits = 0;
	for (*ret = 0; digits < most_digits && isdigit((unsigned char)**rest); digits++)
		*ret = 10 * *ret + *(*rest)++ - '0';
	return digits >= least_digits && *ret <= max;
}

static bool take_date(const char **rest, struct typed *typed)
{
	int year = 0, month = 0, day = 0;
	if (!take_number(rest, 4, 4, 9999, &year) || !take(rest, "-") ||
	    !take_number(rest, 1, 2, 12, &month) || !take(rest, "-") || !take_number(rest, 1, 2, 31, &day))
		return false;
	struct tm parts = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
	typed->date = timegm(&parts);
	return month && parts.tm_mday == day; /* 30 February rolls over */
}

static bool take_time(const char **rest, struct typed *typed)
{
	int hour = 0, minute = 0, second = 0;
	if (!take_number(rest, 1, 2, 23, &hour) || !take(rest, ":") ||
	    !take_number(rest, 2, 2, 59, &minute) ||
	    (take(rest, ":") && !take_number(rest, 2, 2, 60, &second)))
		return false;
	if (take(rest, ".") || take(rest, ","))
		for (int64_t place = FS_SECOND / 10; isdigit((unsigned char)**rest); place /= 10)
			typed->fraction += (*(*rest)++ - '0') * place;
	typed->seconds = (hour * 60 + minute) * 60 + second;
	return typed->has_time = true;
}

static bool take_zone(const char **rest, struct typed *typed)
{
	*rest += strspn(*rest, " ");
	typed->has_offset = take(rest, "z") || take(rest, "utc") || take(rest, "gmt");
	int sign = take(rest, "+") ? 1 : take(rest, "-") ? -1 : 0, hours = 0, minutes = 0;
	if (!sign)
		return true;
	if (!take_number(rest, 1, 2, 23, &hours) ||
	    ((take(rest, ":") || **rest) && !take_number(rest, 2, 2, 59, &minutes)))
		return false;
	typed->offset = sign * (hours * 60 + minutes) * 60;
	return typed->has_offset = true;
}

static bool take_exact(char *text, struct fs_moment *ret)
{
	uint64_t seconds = 0;
	if (fs_parse_uint(text + (*text == '@'), &seconds) && seconds >= EPOCH_MIN &&
	    seconds <= FS_SPAN_MAX / FS_SECOND) {
		*ret = (struct fs_moment){ .value = (int64_t)seconds * FS_SECOND };
		return true;
	}
	char *suffix = strcasestr(text, " ago");
	if (suffix && !suffix[strlen(" ago")])
		*suffix = '\0';
	*ret = (struct fs_moment){ .ago = true };
	const char *span = text;
	take(&span, "now-"); /* as dashboards write it */
	return strcasecmp(text, "now") == 0 || !fs_failed(fs_parse_duration(span, &ret->value));
}

static struct fs_error *not_a_time(const char *text)
{
	size_t digits = strspn(text, "0123456789");
	if (digits && digits < 3 && text[digits] == '/')
		return fs_error_remedy(
			fs_error_new(
				FS_USAGE,
				"'%s' is not a time: it is ambiguous whether the day or the month is first",
				text),
			"write the year first, as in 2026-03-01");
	if (digits > strlen("1772373900") && !text[digits])
		return fs_error_remedy(fs_error_new(FS_USAGE, "'%s' is not a time", text),
				       "count from the epoch in whole seconds");
	return fs_error_remedy(fs_error_new(FS_USAGE, "'%s' is not a time", text), FORMS);
}

static struct fs_error *read_text(const char *text, struct typed *ret)
{
	char copy[TEXT_MAX];
	*ret = (struct typed){ .text = text, .form = EXACT };
	if (snprintf(copy, sizeof copy, "%s", text) >= TEXT_MAX)
		return not_a_time(text);
	if (take_exact(fs_text_trim(copy), &ret->exact))
		return NULL;
	const char *rest = text + strspn(text, " ");
	ret->days_back = take(&rest, "yesterday");
	ret->form = ret->days_back || take(&rest, "today") ? DAYS_BACK
		    : strspn(rest, "0123456789") > 2	   ? DATED
							   : TIME_ALONE;
	if (ret->form == DATED && !take_date(&rest, ret))
		return not_a_time(text);
	bool needs_time = ret->form == TIME_ALONE || (ret->form == DATED && take(&rest, "t"));
	rest += strspn(rest, " ");
	if (((needs_time || isdigit((unsigned char)*rest)) && !take_time(&rest, ret)) ||
	    !take_zone(&rest, ret))
		return not_a_time(text);
	rest += strspn(rest, " ");
	if (ret->has_time && strlen(rest) > 2 && !rest[strspn(rest, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")])
		return fs_error_remedy(fs_error_new(FS_USAGE,
						    "'%s' is ambiguous, as zones share such names as %s",
						    text, rest),
				       "write UTC, or an offset such as +01:00");
	return *rest ? not_a_time(text) : NULL;
}

static long local_offset(time_t time)
{
	struct tm parts = { 0 };
	localtime_r(&time, &parts);
	return parts.tm_gmtoff;
}

static const char *format_offset(long offset, char text[static FS_TIME_TEXT_MAX])
{
	snprintf(text, FS_TIME_TEXT_MAX, "%c%02ld:%02ld", offset < 0 ? '-' : '+', labs(offset) / 3600,
		 labs(offset) / 60 % 60);
	return text;
}

const char *fs_format_local_time(int64_t time, char text[static FS_LOCAL_TIME_TEXT_MAX])
{
	time_t seconds = FS_MAX(time, 0) / FS_SECOND;
	struct tm parts = { 0 };
	size_t length = strftime(text, FS_LOCAL_TIME_TEXT_MAX, "%F %T %Z", localtime_r(&seconds, &parts));
	char offset[FS_TIME_TEXT_MAX];
	text[length] = '\0';
	if (!fs_ends_with(text, " UTC") || parts.tm_gmtoff)
		snprintf(text + length, FS_LOCAL_TIME_TEXT_MAX - length, " (%s)",
			 format_offset(parts.tm_gmtoff, offset));
	return text;
}

/* The date at `time`, in the zone of `typed`. */
static time_t date_at(const struct typed *typed, int64_t time)
{
	time_t seconds = time / FS_SECOND;
	seconds += typed->has_offset ? typed->offset : local_offset(seconds);
	return seconds - seconds % DAY;
}

/* One meaning of a text. */
struct reading {
	int64_t time;
	long offsets[2]; /* before and after the change of the clocks, if the time is in one; else equal */
};

static struct reading read_on(const struct typed *typed, time_t date)
{
	time_t wall = date + typed->seconds;
	long before = typed->has_offset ? typed->offset : local_offset(wall - DAY);
	long after = typed->has_offset ? typed->offset : local_offset(wall + DAY);
	bool fits_before = local_offset(wall - before) == before,
	     fits_after = local_offset(wall - after) == after;
	if (fits_before != fits_after)
		before = after = fits_before ? before : after;
	time_t seconds = FS_MIN(FS_MAX(wall - before, -1), FS_SPAN_MAX / FS_SECOND + 1);
	/* A day starts once, even where the clocks change at midnight. */
	return (struct reading){ seconds * FS_SECOND + typed->fraction,
				 { before, typed->has_time ? after : before } };
}

static struct reading read_alone(const struct typed *typed, int64_t now)
{
	if (typed->form == EXACT)
		return (struct reading){ .time = typed->exact.ago ? now - typed->exact.value
								  : typed->exact.value };
	time_t date =
		typed->form == DATED ? typed->date : date_at(typed, now) - (time_t)typed->days_back * DAY;
	struct reading reading = read_on(typed, date);
	return typed->form == TIME_ALONE && reading.time > now ? read_on(typed, date - DAY) : reading;
}

static struct fs_error *accept_reading(const struct typed *typed, struct reading reading,
				       struct fs_moment *ret)
{
	char first[FS_TIME_TEXT_MAX], second[FS_TIME_TEXT_MAX];
	bool twice = reading.offsets[0] > reading.offsets[1];
	if (typed->form == EXACT)
		*ret = typed->exact;
	else if (reading.time < 0 || reading.time > FS_SPAN_MAX)
		return not_a_time(typed->text);
	else if (reading.offsets[0] != reading.offsets[1])
		return fs_error_new(FS_USAGE, "'%s' %s; fix: add the offset, %s or %s", typed->text,
				    twice ? "is ambiguous: it came twice, as the clocks were put back"
					  : "does not exist here, as the clocks were put forward",
				    format_offset(reading.offsets[0], first),
				    format_offset(reading.offsets[1], second));
	else
		*ret = (struct fs_moment){ .value = reading.time, .assumes_zone = !typed->has_offset };
	return NULL;
}

/* Moves the end `which`, a time of day alone, to the day of the other end, if only that makes a range. */
static struct fs_error *choose_day(const struct typed *typed, struct reading ends[static 2], size_t which)
{
	int64_t other = ends[!which].time;
	struct reading latest = ends[which], beside = read_on(typed, date_at(typed, other));
	bool latest_fits = which ? other < latest.time : latest.time < other;
	bool beside_fits = which ? other < beside.time : beside.time < other;
	char first[FS_LOCAL_TIME_TEXT_MAX], second[FS_LOCAL_TIME_TEXT_MAX];
	if (latest_fits && beside_fits && latest.time != beside.time)
		return fs_error_remedy(fs_error_new(FS_USAGE, "the range is ambiguous: '%s' may be %s or %s",
						    typed->text, fs_format_local_time(beside.time, first),
						    fs_format_local_time(latest.time, second)),
				       "give its date too");
	ends[which] = beside_fits ? beside : latest;
	return NULL;
}

struct fs_error *fs_parse_range(const char *since, const char *until, int64_t now,
				struct fs_moment ret[static 2])
{
	struct typed typed[2];
	struct reading ends[2];
	tzset();
	for (size_t i = 0; i < 2; i++) {
		FS_TRY(read_text((i ? until : since) ?: "now", &typed[i]));
		ends[i] = read_alone(&typed[i], now);
	}
	size_t alone = typed[1].form == TIME_ALONE;
	if (typed[alone].form == TIME_ALONE && !(typed[!alone].form == EXACT && typed[!alone].exact.ago))
		FS_TRY(choose_day(&typed[alone], ends, alone));
	for (size_t i = 0; i < 2; i++) {
		FS_TRY(accept_reading(&typed[i], ends[i], &ret[i]));
		ret[i] = (i ? until : since) ? ret[i] : (struct fs_moment){ 0 };
	}
	/* "Ago" beside a fixed time is for the aggregator to judge, by its clock. */
	if (!since || !until || ret[0].ago != ret[1].ago || ends[0].time < ends[1].time)
		return NULL;
	char first[FS_LOCAL_TIME_TEXT_MAX], second[FS_LOCAL_TIME_TEXT_MAX];
	bool is_empty = ends[0].time == ends[1].time;
	return fs_error_remedy(
		fs_error_new(FS_USAGE, "the range is %s: '%s', which is %s, is not before '%s', which is %s",
			     is_empty ? "empty" : "reversed", since,
			     fs_format_local_time(ends[0].time, first), until,
			     fs_format_local_time(ends[1].time, second)),
		is_empty ? "end it later; a day stands for its start" : "swap them");
}

struct fs_error *fs_parse_moment(const char *text, struct fs_moment *ret)
{
	struct fs_moment ends[2] = { 0 };
	FS_TRY(fs_parse_range(text, NULL, fs_clock_wall(), ends));
	*ret = ends[0];
	return NULL;
}

struct fs_error *fs_moment_check(const char *text)
{
	struct typed typed;
	return read_text(text, &typed);
}
