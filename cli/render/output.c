#include "cli/render/output.h"

#include <stdarg.h>

#include "common/base/file.h"
#include "common/base/text.h"

static bool obeys_escapes(int fd)
{
	return isatty(fd) && !fs_equal(getenv("TERM") ?: "dumb", "dumb");
}

struct fs_page fs_page_begin(struct fs_arena *arena)
{
	const char *refusal = getenv("NO_COLOR") ?: "";
	return (struct fs_page){ .width = fs_terminal_width(STDOUT_FILENO),
				 .arena = arena,
				 .coloured = obeys_escapes(STDOUT_FILENO) && !*refusal };
}

void fs_cleanup_page(struct fs_page *page)
{
	fs_buffer_fini(&page->text);
}

static int put_json(const char *data, size_t size, void *context)
{
	/* The one control character that jansson leaves as it is. */
	for (const char *control; (control = memchr(data, '\x7f', size)); data = control + 1) {
		fs_buffer_append(context, data, (size_t)(control - data));
		fs_buffer_puts(context, "\\u007F");
		size -= (size_t)(control - data) + 1;
	}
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
	FS_TRY(fs_buffer_check(&page->text));
	fs_progress_hold();
	struct fs_error *error = fs_write_output(page->text.data, page->text.size);
	fs_progress_release();
	return error;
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
	fs_progress_hold();
	fprintf(stderr, "%s\n", fs_buffer_text(&line));
	fs_progress_release();
}
