#include "common/base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/text.h"

enum {
	LINES_PER_MINUTE = 120,
	EVENTS_MAX = 64
};

struct allowance {
	const char *event;
	int64_t window_start;
	unsigned lines, suppressed;
};

static enum fs_log_level threshold = FS_LOG_INFO;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct allowance allowances[EVENTS_MAX];

void fs_log_set_level(enum fs_log_level level)
{
	threshold = level;
}

static bool admit(const char *event, unsigned *ret_suppressed)
{
	FS_LOCK(&mutex);
	struct allowance *allowance = allowances;
	while (allowance < &allowances[EVENTS_MAX - 1] && allowance->event &&
	       !fs_equal(allowance->event, event))
		allowance++;
	int64_t now = fs_clock_boot();
	if (!allowance->event || now - allowance->window_start >= FS_MINUTE) {
		allowance->event = event;
		allowance->window_start = now;
		allowance->lines = 0;
	}
	if (allowance->lines == LINES_PER_MINUTE) {
		allowance->suppressed++;
		return false;
	}
	allowance->lines++;
	*ret_suppressed = allowance->suppressed;
	allowance->suppressed = 0;
	return true;
}

/* One write, so that lines of different threads and processes do not interleave. */
static void write_line(struct fs_buffer *line)
{
	fs_buffer_puts(line, "\n");
	fputs(line->failed ? "error log_failed: out of memory\n" : fs_buffer_text(line), stderr);
}

void fs_log(enum fs_log_level level, const char *event, const char *format, ...)
{
	static const char *const names[] = { "error", "warning", "info" };
	unsigned suppressed = 0;
	if (level > threshold || !admit(event, &suppressed))
		return;
	char text[FS_ERROR_TEXT_MAX];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);

	FS_AUTO(buffer) struct fs_buffer line = { 0 };
	fs_buffer_printf(&line, "%s: %s %s: ", program_invocation_short_name, names[level], event);
	fs_text_escape(&line, text);
	if (suppressed)
		fs_buffer_printf(&line, " (and %u more not shown)", suppressed);
	write_line(&line);
}

bool fs_log_failure(enum fs_log_level level, const char *event, struct fs_error *error)
{
	char text[FS_ERROR_TEXT_MAX];
	if (error)
		fs_log(level, event, "%s", fs_error_format(error, text));
	return fs_failed(error);
}

int fs_exit_status(const char *program, struct fs_error *error)
{
	if (!error)
		return 0;
	int status = error->code == FS_USAGE ? 2 : 1;
	char text[FS_ERROR_TEXT_MAX];
	FS_AUTO(buffer) struct fs_buffer line = { 0 };
	fs_buffer_printf(&line, "%s: ", program);
	fs_text_escape(&line, fs_error_format(error, text));
	write_line(&line);
	fs_error_free(error);
	return status;
}
