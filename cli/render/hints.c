#include "cli/render/hints.h"

#include "common/base/text.h"

const char *fs_page_word(struct fs_page *page, const char *text)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@";
	if (*text && *text != '=' && !text[strspn(text, plain)])
		return text;
	FS_AUTO(buffer) struct fs_buffer quoted = { 0 };
	for (; *text; text++)
		fs_buffer_append(&quoted, *text == '\'' ? "'\\''" : text,
				 *text == '\'' ? strlen("'\\''") : 1);
	page->text.failed |= quoted.failed;
	return fs_page_format(page, "'%s'", fs_buffer_text(&quoted));
}

void fs_page_hint(struct fs_page *page, const char *text, const char *command)
{
	bool fits = !page->width ||
		    strlen(text) + strlen(": ") + fs_text_width(fs_page_escape(page, command)) <= page->width;
	fs_page_put(page, FS_STYLE_PLAIN, "%s:", text);
	fs_buffer_puts(&page->text, fits ? " " : "\n  ");
	fs_page_put(page, FS_STYLE_COMMAND, "%s", command);
	fs_page_blank_line(page);
}
