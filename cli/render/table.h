/* Columns that line up, by display width. On a terminal, the ones that may shrink are cut to fit it. */
#pragma once

#include "cli/render/page.h"
#include "common/base/array.h"

enum {
	FS_COLUMNS_MAX = 10
};

struct fs_column {
	const char *title; /* NULL ends a list */
	bool right_aligned;
	bool wraps;	   /* what does not fit goes on in the next line; for the last column */
	bool holds_code;   /* names of functions or types: they are cut by fs_page_shorten */
	unsigned yields;   /* if not 0, a narrow terminal may leave it out; the highest goes first */
	size_t shrinks_to; /* 0 if it is never cut; it may still wrap */
};

struct fs_cell {
	const char *text;
	enum fs_style style;
};

/* Zeroed, with the first two fields set, it is ready for use. */
struct fs_table {
	struct fs_page *page;
	const struct fs_column *columns;
	FS_ARRAY(struct fs_cell) cells;
};

/* One text for each column. */
void fs_table_add(struct fs_table *table, const char *const *row);
#define FS_TABLE_ROW(table, ...) fs_table_add(table, (const char *const[FS_COLUMNS_MAX]){ __VA_ARGS__ })
/* Colours a cell of the row that was added last. */
void fs_table_style(struct fs_table *table, size_t column, enum fs_style style);
/* Adds the table to its page, and frees it. */
void fs_table_finish(struct fs_table *table);
