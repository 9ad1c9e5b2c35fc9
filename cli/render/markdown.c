#include "cli/render/markdown.h"

/* Trackers refuse long comments. */
#define BLOCK_MAX (24 * FS_KIB)

/* More backticks than stand in a row in `text`, and at least `least`. */
static const char *fence_for(struct fs_page *page, const char *text, size_t least)
{
	for (const char *run = strchr(text, '`'); run; run = strchr(run + strspn(run, "`"), '`'))
		least = FS_MAX(least, strspn(run, "`") + 1);
	char *fence = fs_arena_alloc(page->arena, least + 1, 1);
	page->text.failed |= !fence;
	return fence ? memset(fence, '`', least) : "";
}

const char *fs_markdown_code(struct fs_page *page, const char *text)
{
	text = fs_page_escape(page, *text ? text : "-");
	const char *fence = fence_for(page, text, 1), *padding = strlen(fence) > 1 ? " " : "";
	return fs_page_format(page, "%s%s%s%s%s", fence, padding, text, padding, fence);
}

void fs_markdown_block(struct fs_page *page, const struct fs_page *lines)
{
	const char *text = fs_buffer_text(&lines->text), *fence = fence_for(page, text, 3);
	size_t size = lines->text.size, half = BLOCK_MAX / 2;
	page->text.failed |= lines->text.failed;
	fs_page_line(page, "%stext", fence);
	if (size <= BLOCK_MAX) {
		fs_buffer_append(&page->text, text, size);
	} else {
		/* Both ends of a stack tell something. */
		const char *last = memrchr(text, '\n', half);
		fs_buffer_append(&page->text, text, last ? (size_t)(last + 1 - text) : 0);
		fs_page_line(page, "        ... lines left out to fit a ticket");
		const char *next = strchr(text + size - half, '\n');
		fs_buffer_puts(&page->text, next ? next + 1 : "");
	}
	fs_page_line(page, "%s", fence);
}
