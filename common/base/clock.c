#include "common/base/clock.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>

#include "common/base/text.h"

static const struct unit {
	const char *name, *word;
	int64_t length;
} units[] = {
	{ "w", "weeks", 7 * FS_DAY },  { "d", "days", FS_DAY },	      { "h", "hours", FS_HOUR },
	{ "m", "minutes", FS_MINUTE }, { "s", "seconds", FS_SECOND }, { "ms", "", FS_MILLISECOND },
};

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * FS_SECOND + now.tv_nsec;
}

int64_t fs_clock_wall(void)
{
	return read_clock(CLOCK_REALTIME);
}

int64_t fs_clock_boot(void)
{
	return read_clock(CLOCK_BOOTTIME);
}

/* In this order, being preempted makes it too small, and that is put right. */
int64_t fs_clock_suspended(void)
{
	static _Thread_local int64_t longest;
	int64_t boot = fs_clock_boot(), lag = boot - read_clock(CLOCK_MONOTONIC);
	longest = FS_MAX(longest, lag);
	return longest;
}

int64_t fs_clock_work(void)
{
	return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

int fs_poll_timeout(int64_t deadline)
{
	if (deadline == FS_NEVER)
		return -1;
	int64_t left = (deadline - fs_clock_boot() + FS_MILLISECOND - 1) / FS_MILLISECOND;
	return (int)FS_MIN(FS_MAX(left, 0), INT_MAX);
}

bool fs_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline)
{
	int64_t left = deadline - fs_clock_boot();
	if (left <= 0)
		return false;
	int64_t end = read_clock(CLOCK_MONOTONIC) + FS_MIN(left, FS_HOUR);
	struct timespec until = { .tv_sec = end / FS_SECOND, .tv_nsec = end % FS_SECOND };
	pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until);
	return true;
}

const char *fs_format_time(int64_t time, char text[static FS_TIME_TEXT_MAX])
{
	time = FS_MAX(time, 0);
	time_t seconds = time / FS_SECOND;
	struct tm parts;
	size_t length = strftime(text, FS_TIME_TEXT_MAX, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
	snprintf(text + length, FS_TIME_TEXT_MAX - length, ".%03dZ",
		 (int)(time % FS_SECOND / FS_MILLISECOND));
	return text;
}

const char *fs_format_duration(int64_t duration, char text[static FS_TIME_TEXT_MAX])
{
	duration = FS_MAX(duration, 0);
	const struct unit *unit = &units[1];
	while (unit->length > duration && unit->length > FS_MILLISECOND)
		unit++;
	int length = snprintf(text, FS_TIME_TEXT_MAX, "%" PRId64 "%s", duration / unit->length, unit->name);
	int64_t rest = unit->length > FS_SECOND ? duration % unit->length / unit[1].length : 0;
	if (rest)
		snprintf(text + length, FS_TIME_TEXT_MAX - (size_t)length, "%" PRId64 "%s", rest,
			 unit[1].name);
	return text;
}

static bool parse_term(const char **text, double *total)
{
	char number[24] = "";
	size_t digits = strspn(*text, "0123456789.");
	if (!isdigit((unsigned char)**text) || digits >= sizeof number)
		return false;
	memcpy(number, *text, digits);
	char *end = NULL;
	double value = strtod(number, &end);
	const char *name = *text + digits + strspn(*text + digits, " ");
	size_t length = strcspn(name, "0123456789 ");
	for (size_t i = 0; i < FS_COUNT(units) && !*end; i++) {
		if ((strlen(units[i].name) == length && strncasecmp(name, units[i].name, length) == 0) ||
		    (length >= strlen("min") && strncasecmp(name, units[i].word, length) == 0)) {
			*total += value * (double)units[i].length;
			*text = name + length + strspn(name + length, " ");
			return true;
		}
	}
	return false;
}

struct fs_error *fs_parse_duration(const char *text, int64_t *ret)
{
	double total = 0;
	const char *rest = fs_equal(text, "0") ? "" : text;
	while (*rest && parse_term(&rest, &total))
		;
	if (!*text || *rest || total > (double)FS_SPAN_MAX)
		return fs_error_remedy(fs_error_new(FS_USAGE, "'%s' is not a duration", text),
				       "write a number and a unit, as in 500ms, 10s, 1h30m or 2d");
	*ret = (int64_t)(total + 0.5);
	return NULL;
}
