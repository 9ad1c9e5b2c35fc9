#include "cli/render/table.h"

#include "cli/render/names.h"
#include "common/base/text.h"

enum {
	GAP = 2,
	WRAPPED = 24, /* what a column that wraps shrinks to, unless it says */
	SQUEEZED = 4, /* what is left of a column on a terminal that is too narrow for the table */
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
	for (size_t i = 0; i < count_columns(table); i++) {
		struct fs_cell cell = { .text = fs_page_escape(table->page, row[i]) };
		table->page->text.failed |= !fs_array_push(&table->cells, cell);
	}
}

void fs_table_style(struct fs_table *table, size_t column, enum fs_style style)
{
	size_t count = count_columns(table);
	if (column < count && table->cells.count >= count)
		table->cells.items[table->cells.count - count + column].style = style;
}

/* The column that has the most to spare, or `count`. If `squeeze`, each gives in proportion to its claim. */
static size_t roomiest(const struct fs_table *table, const size_t *widths, size_t count, bool squeeze)
{
	size_t found = count, most = 0;
	for (size_t i = 0; i < count; i++) {
		const struct fs_column *column = &table->columns[i];
		size_t claim = column->shrinks_to ?: column->wraps ? WRAPPED : 0;
		if (!claim || widths[i] <= (squeeze ? FS_MAX(SQUEEZED, strlen(column->title)) : claim))
			continue;
		size_t spare = squeeze ? 100 * widths[i] / claim : widths[i] - claim;
		found = spare > most ? i : found;
		most = FS_MAX(spare, most);
	}
	return found;
}

/* Sets the widths of those that must yield to 0. */
static void leave_out(const struct fs_table *table, size_t *widths, size_t count)
{
	for (;;) {
		size_t least = 0, next = count;
		for (size_t i = 0; i < count; i++) {
			const struct fs_column *column = &table->columns[i];
			least += widths[i] ? GAP + FS_MIN(widths[i], column->shrinks_to ?: widths[i]) : 0;
			if (widths[i] && column->yields > (next < count ? table->columns[next].yields : 0))
				next = i;
		}
		if (!table->page->width || least <= table->page->width + GAP || next == count)
			return;
		widths[next] = 0;
	}
}

static void fit(const struct fs_table *table, size_t *widths, size_t count)
{
	size_t total = 0;
	leave_out(table, widths, count);
	for (size_t i = 0; i < count; i++)
		total += widths[i] ? widths[i] + (total ? GAP : 0) : 0;
	for (; table->page->width && total > table->page->width; total--) {
		size_t column = roomiest(table, widths, count, false);
		if (column == count)
			column = roomiest(table, widths, count, true);
		if (column == count)
			return;
		widths[column]--;
	}
}

static void put_wrapped(struct fs_page *page, struct fs_cell cell, size_t margin, size_t width)
{
	const char *text = cell.text;
	for (size_t length; (length = fs_text_fit(text, width)) && text[length];) {
		const char *space = memrchr(text, ' ', length + 1);
		length = space && space > text ? (size_t)(space - text) : length;
		fs_page_put(page, cell.style, "%.*s", (int)length, text);
		fs_buffer_printf(&page->text, "\n%*s", (int)margin, "");
		text += length + strspn(text + length, " ");
	}
	fs_page_put(page, cell.style, "%s", text);
}

static void put_row(const struct fs_table *table, const struct fs_cell *cells, const size_t *widths,
		    size_t count)
{
	struct fs_page *page = table->page;
	for (size_t i = 0, margin = 0; i < count; margin += widths[i] ? widths[i] + GAP : 0, i++) {
		const struct fs_column *column = &table->columns[i];
		if (!widths[i] && column->yields)
			continue;
		if (column->wraps) {
			put_wrapped(page, cells[i], margin, widths[i]);
			continue;
		}
		const char *text = column->holds_code ? fs_page_shorten(page, cells[i].text, widths[i])
						      : fs_page_cut(page, cells[i].text, widths[i]);
		int padding = (int)(widths[i] - fs_text_width(text));
		bool right = column->right_aligned, last = i + 1 == count;
		fs_buffer_printf(&page->text, "%*s", right ? padding : 0, "");
		fs_page_put(page, cells[i].style, "%s", text);
		fs_buffer_printf(&page->text, "%*s", last ? 0 : GAP + (right ? 0 : padding), "");
	}
	fs_page_blank_line(page);
}

void fs_table_finish(struct fs_table *table)
{
	size_t count = count_columns(table), widths[FS_COLUMNS_MAX] = { 0 };
	struct fs_cell titles[FS_COLUMNS_MAX] = { 0 };
	for (size_t column = 0; column < count; column++) {
		titles[column].text = fs_page_escape(table->page, table->columns[column].title);
		titles[column].style = FS_STYLE_HEADING;
		widths[column] = fs_text_width(titles[column].text);
		for (size_t i = column; i < table->cells.count; i += count) {
			size_t width = fs_text_width(table->cells.items[i].text);
			widths[column] = FS_MAX(widths[column], width);
		}
	}
	fit(table, widths, count);
	put_row(table, titles, widths, count);
	for (size_t i = 0; count && i + count <= table->cells.count; i += count)
		put_row(table, &table->cells.items[i], widths, count);
	fs_array_fini(&table->cells);
}
