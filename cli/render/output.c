#include "cli/render/output.h"

#include <stdarg.h>
#include <sys/ioctl.h>

#include "common/base/file.h"
#include "common/base/text.h"

enum {
	BAR_WIDTH = 30,
	USUAL_WIDTH = 80,
};

static size_t bar_shown; /* columns */

static size_t terminal_width(int fd)
{
	struct winsize size;
	return ioctl(fd, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

static bool obeys_escapes(int fd)
{
	return isatty(fd) && !fs_equal(getenv("TERM") ?: "dumb", "dumb");
}

struct fs_page fs_page_begin(struct fs_arena *arena)
{
	const char *refusal = getenv("NO_COLOR") ?: "";
	return (struct fs_page){ .width = terminal_width(STDOUT_FILENO),
				 .arena = arena,
				 .coloured = obeys_escapes(STDOUT_FILENO) && !*refusal };
}

void fs_cleanup_page(struct fs_page *page)
{
	fs_buffer_fini(&page->text);
}

static int put_json(const char *data, size_t size, void *context)
{
	fs_buffer_append(context, data, size);
	return 0;
}

void fs_page_json(struct fs_page *page, json_t *value, bool one_line)
{
	/* ASCII only, so that no control character of a name reaches a terminal. */
	size_t flags = JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12) |
		       (page->width && !one_line ? JSON_INDENT(2) : JSON_COMPACT);
	page->text.failed |= json_dump_callback(value, put_json, &page->text, flags) != 0;
	json_decref(value);
	fs_page_blank_line(page);
}

struct fs_error *fs_page_print(const struct fs_page *page)
{
	fs_progress_clear();
	FS_TRY(fs_buffer_check(&page->text));
	struct fs_error *error = fs_write_all(STDOUT_FILENO, page->text.data, page->text.size);
	return error ? fs_error_wrap(error, "print the answer") : NULL;
}

void fs_remark(const char *format, ...)
{
	char text[FS_ERROR_TEXT_MAX];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	FS_AUTO(buffer) struct fs_buffer line = { 0 };
	fs_text_escape(&line, text);
	fs_progress_clear();
	fprintf(stderr, "%s\n", fs_buffer_text(&line));
}

void fs_progress_show(uint32_t done, uint32_t total, const char *things)
{
	if (!total || !isatty(STDERR_FILENO))
		return;
	char bar[BAR_WIDTH + 1] = "", line[2 * USUAL_WIDTH];
	memset(bar, '#', (uint64_t)FS_MIN(done, total) * BAR_WIDTH / total);
	snprintf(line, sizeof line, "[%-*s] %u of %u %s; Ctrl-C reports now", BAR_WIDTH, bar, done, total,
		 things);
	/* A line that wraps cannot be taken back. The terminal's echo of ^C needs two columns. */
	size_t width = terminal_width(STDERR_FILENO) ?: USUAL_WIDTH, echo = strlen("^C");
	size_t length = FS_MIN(strlen(line), width > echo ? width - echo - 1 : 0);
	fprintf(stderr, "\r%.*s", (int)length, line);
	bar_shown = length + echo;
}

void fs_progress_clear(void)
{
	if (bar_shown)
		fprintf(stderr, "\r%*s\r", (int)bar_shown, "");
	bar_shown = 0;
}
