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

/* How many bytes of `text` fit into `width` columns. */
static size_t fitting_bytes(const char *text, size_t width)
{
	size_t length = 0;
	while (text[length]) {
		char character[5] = { text[length] };
		size_t size = 1;
		for (; size < 4 && (text[length + size] & 0xc0) == 0x80; size++)
			character[size] = text[length + size];
		if (fs_text_width(character) > width)
			break;
		width -= fs_text_width(character);
		length += size;
	}
	return length;
}

static void put_wrapped(struct fs_buffer *out, const char *text, size_t margin, size_t width)
{
	for (size_t length; (length = fitting_bytes(text, width)) && text[length];) {
		const char *space = memrchr(text, ' ', length + 1);
		length = space && space > text ? (size_t)(space - text) : length;
		fs_buffer_printf(out, "%.*s\n%*s", (int)length, text, (int)margin, "");
		text += length + strspn(text + length, " ");
	}
	fs_buffer_puts(out, text);
}

static void put_row(const struct fs_table *table, const char *const *cells, const size_t *widths,
		    size_t count)
{
	struct fs_buffer *out = &table->page->text;
	for (size_t i = 0, margin = 0; i < count; margin += widths[i++] + GAP) {
		const char *text = cells[i];
		if (table->columns[i].wraps) {
			put_wrapped(out, text, margin, widths[i]);
			continue;
		}
		if (fs_text_width(text) > widths[i])
			text = fs_page_format(table->page, "%.*s…", (int)fitting_bytes(text, widths[i] - 1),
					      text);
		int padding = (int)(widths[i] - fs_text_width(text));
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
