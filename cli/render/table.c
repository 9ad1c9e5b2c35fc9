#include "cli/render/table.h"

#include "common/base/text.h"

enum {
	GAP = 2
};

static size_t count_columns(const struct fs_table *table)
{
	size_t count = 0;
	while (count < FS_COLUMNS_MAX && table->columns[count].title)
		count++;
	return count;
}

void fs_table_add(struct fs_table *table, const char *const *row)
{
	FS_AUTO(buffer) struct fs_buffer escaped = { 0 };
	for (size_t i = 0; i < count_columns(table); i++) {
		fs_buffer_truncate(&escaped, 0);
		fs_text_escape(&escaped, row[i]);
		const char *cell = fs_page_format(table->page, "%s", fs_buffer_text(&escaped));
		table->page->text.failed |= escaped.failed || !fs_array_push(&table->cells, cell);
	}
}

/* Takes a column at a time from whichever has the most to spare. */
static void fit(const struct fs_table *table, size_t *widths, size_t count)
{
	size_t total = GAP * (count - 1);
	for (size_t i = 0; i < count; i++)
		total += widths[i];
	for (; table->page->width && total > table->page->width; total--) {
		size_t widest = 0, spare = 0;
		for (size_t i = 0; i < count; i++) {
			size_t least = table->columns[i].shrinks_to;
			if (least && widths[i] > least + spare) {
				spare = widths[i] - least;
				widest = i;
			}
		}
		if (!spare)
			return;
		widths[widest]--;
	}
}

static const char *cut(struct fs_page *page, const char *text, size_t width)
{
	char *copy = fs_text_width(text) > width ? fs_arena_strdup(page->arena, text) : NULL;
	if (!copy)
		return text;
	/* No character takes more than four bytes for a column, combining marks aside. */
	for (size_t length = FS_MIN(strlen(copy), 4 * width); length && fs_text_width(copy) >= width;) {
		while (--length && (copy[length] & 0xc0) == 0x80)
			;
		copy[length] = '\0';
	}
	return fs_page_format(page, "%s…", copy);
}

static void put_row(const struct fs_table *table, const char *const *cells, const size_t *widths,
		    size_t count)
{
	struct fs_buffer *out = &table->page->text;
	for (size_t i = 0; i < count; i++) {
		const char *text = cut(table->page, cells[i], widths[i]);
		size_t used = fs_text_width(text);
		int padding = (int)(widths[i] - FS_MIN(used, widths[i]));
		bool right = table->columns[i].right_aligned, last = i + 1 == count;
		fs_buffer_printf(out, "%*s%s%*s", right ? padding : 0, "", text,
				 last ? 0 : GAP + (right ? 0 : padding), "");
	}
	fs_page_blank_line(table->page);
}

void fs_table_finish(struct fs_table *table)
{
	size_t count = count_columns(table), widths[FS_COLUMNS_MAX] = { 0 };
	const char *titles[FS_COLUMNS_MAX] = { 0 };
	for (size_t column = 0; column < count; column++) {
		titles[column] = table->columns[column].title;
		widths[column] = strlen(titles[column]);
		for (size_t i = column; i < table->cells.count; i += count) {
			size_t width = fs_text_width(table->cells.items[i]);
			widths[column] = FS_MAX(widths[column], width);
		}
	}
	fit(table, widths, count);
	put_row(table, titles, widths, count);
	for (size_t i = 0; count && i + count <= table->cells.count; i += count)
		put_row(table, &table->cells.items[i], widths, count);
	fs_array_fini(&table->cells);
}
