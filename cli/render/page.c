#include "cli/render/page.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/text.h"

FS_PRINTF(2, 0) static const char *format_list(struct fs_page *page, const char *format, va_list args)
{
	char *text = NULL;
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	const char *kept = text ? fs_arena_strdup(page->arena, text) : NULL;
	free(text);
	page->text.failed |= !kept;
	return kept ?: "";
}

const char *fs_page_format(struct fs_page *page, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	const char *text = format_list(page, format, args);
	va_end(args);
	return text;
}

const char *fs_page_escape(struct fs_page *page, const char *text)
{
	FS_AUTO(buffer) struct fs_buffer escaped = { 0 };
	fs_text_escape(&escaped, text);
	page->text.failed |= escaped.failed;
	return fs_page_format(page, "%s", fs_buffer_text(&escaped));
}

void fs_page_line(struct fs_page *page, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	fs_text_escape(&page->text, format_list(page, format, args));
	va_end(args);
	fs_page_blank_line(page);
}

enum fs_style fs_state_style(const char *state)
{
	static const struct {
		const char *state;
		enum fs_style style;
	} styles[] = { { "online", FS_STYLE_GOOD },    { "resolved", FS_STYLE_GOOD },
		       { "delivered", FS_STYLE_GOOD }, { "silent", FS_STYLE_BAD },
		       { "new", FS_STYLE_BAD },	       { "regressed", FS_STYLE_BAD },
		       { "abandoned", FS_STYLE_BAD },  { "stopped", FS_STYLE_FAINT },
		       { "muted", FS_STYLE_FAINT } };
	for (size_t i = 0; i < FS_COUNT(styles); i++)
		if (fs_equal(state, styles[i].state))
			return styles[i].style;
	return FS_STYLE_PLAIN;
}

void fs_page_put(struct fs_page *page, enum fs_style style, const char *format, ...)
{
	static const char *const codes[] = {
		[FS_STYLE_HEADING] = "1",  [FS_STYLE_FAINT] = "2", [FS_STYLE_BAD] = "31",
		[FS_STYLE_WARNING] = "33", [FS_STYLE_GOOD] = "32", [FS_STYLE_COMMAND] = "36",
	};
	va_list args;
	va_start(args, format);
	const char *text = format_list(page, format, args);
	va_end(args);
	const char *code = page->coloured && *text ? codes[style] : NULL;
	if (code)
		fs_buffer_printf(&page->text, "\033[%sm", code);
	fs_text_escape(&page->text, text);
	if (code)
		fs_buffer_puts(&page->text, "\033[0m");
}

void fs_page_blank_line(struct fs_page *page)
{
	fs_buffer_puts(&page->text, "\n");
}

/* A word that is too long stays whole: it may be a path or a command to copy. */
static void put_paragraph(struct fs_page *page, enum fs_style style, size_t indent, const char *text)
{
	text = fs_page_escape(page, text);
	for (size_t margin = 0; *text; margin = indent) {
		size_t length = fs_text_fit(text, page->width > margin ? page->width - margin : SIZE_MAX);
		size_t blanks = strspn(text, " ");
		if (text[length]) {
			const char *space = memrchr(text, ' ', length + 1);
			length = space && space > text + blanks ? (size_t)(space - text)
								: blanks + strcspn(text + blanks, " ");
		}
		fs_page_put(page, style, "%*s%.*s", (int)margin, "", (int)length, text);
		fs_page_blank_line(page);
		text += length + strspn(text + length, " ");
	}
}

void fs_page_paragraph(struct fs_page *page, size_t indent, const char *text)
{
	put_paragraph(page, FS_STYLE_PLAIN, indent, text);
}

void fs_page_styled_line(struct fs_page *page, enum fs_style style, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	const char *text = format_list(page, format, args);
	va_end(args);
	put_paragraph(page, style, strspn(text, " "), text);
}

void fs_page_field(struct fs_page *page, const char *name, const char *value)
{
	if (*value)
		fs_page_paragraph(page, 12, fs_page_format(page, "%-11s %s", name, value));
}

void fs_page_more(struct fs_page *page, size_t shown, const Fs__Scope *scope, const char *things)
{
	if (shown < scope->total)
		fs_page_line(page, "%zu of %s %s; --limit 0 shows all.", shown,
			     fs_page_number(page, scope->total), things);
}

const char *fs_page_number(struct fs_page *page, uint64_t number)
{
	char digits[24], grouped[32];
	size_t length = (size_t)snprintf(digits, sizeof digits, "%" PRIu64, number), used = 0;
	for (size_t i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			grouped[used++] = ',';
		grouped[used++] = digits[i];
	}
	return fs_page_format(page, "%.*s", (int)used, grouped);
}

const char *fs_page_count(struct fs_page *page, uint64_t number, const char *one, const char *many)
{
	return fs_page_format(page, "%s %s", fs_page_number(page, number), number == 1 ? one : many);
}

const char *fs_page_percent(struct fs_page *page, uint64_t part, uint64_t whole)
{
	double percent = fs_percent(part, whole);
	return part && percent < 0.05 ? "<0.1%" : fs_page_format(page, "%.1f%%", percent);
}

const char *fs_page_seconds(struct fs_page *page, uint64_t duration)
{
	char text[FS_TIME_TEXT_MAX];
	if (duration >= 10 * FS_MINUTE)
		return fs_page_format(page, "%s",
				      fs_format_duration((int64_t)FS_MIN(duration, INT64_MAX), text));
	return fs_page_format(page, "%.*f s", duration < 10 * FS_SECOND ? 2 : 1,
			      (double)duration / FS_SECOND);
}

const char *fs_page_size(struct fs_page *page, uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	size_t unit = 0;
	while (unit + 1 < FS_COUNT(units) && bytes >> 10 * (unit + 1))
		unit++;
	return fs_page_format(page, "%.*f %s", unit > 0, (double)bytes / (double)(UINT64_C(1) << 10 * unit),
			      units[unit]);
}

const char *fs_page_age(struct fs_page *page, int64_t time, int64_t now)
{
	char text[FS_TIME_TEXT_MAX];
	int64_t age = FS_MAX(now, 0) - FS_MAX(time, 0);
	if (age < FS_SECOND)
		return "just now";
	return fs_page_format(page, "%s ago",
			      fs_format_duration(age < FS_MINUTE ? age : age - age % FS_MINUTE, text));
}

const char *fs_page_time(struct fs_page *page, int64_t time)
{
	char text[FS_TIME_TEXT_MAX];
	fs_format_time(time, text);
	return fs_page_format(page, "%.10s %.8s UTC", text, text + sizeof "2026-03-01");
}

const char *fs_page_list(struct fs_page *page, const char *const *items, size_t count)
{
	FS_AUTO(buffer) struct fs_buffer list = { 0 };
	for (size_t i = 0; i < count; i++)
		fs_buffer_printf(&list, "%s%s", i ? ", " : "", items[i]);
	page->text.failed |= list.failed;
	return count ? fs_page_format(page, "%s", fs_buffer_text(&list)) : "-";
}
