/*
 * A table by address, in a file: the number of its rows in 8 bytes, the rows, and a heap that they point
 * into. A row starts with its address, and lasts until the next. A look-up takes a few small reads, and
 * trusts nothing. The aggregator stores such tables: docs/formats.md defines them.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/buffer.h"
#include "common/base/map.h"

/* Zeroed, it is empty. Nothing is ever at 0. */
struct fs_range_table_heap {
	struct fs_buffer bytes;
	struct fs_map texts;
};

void fs_range_table_heap_fini(struct fs_range_table_heap *heap);
#define fs_cleanup_range_table_heap fs_range_table_heap_fini
/* FS_LIMIT from either: the heap is full. */
FS_MUST_CHECK struct fs_error *fs_range_table_add_record(struct fs_range_table_heap *heap, const void *record,
							 size_t size, uint32_t *ret);
/* Each text is kept once. *ret is 0 for one that is empty, or longer than any real name. */
FS_MUST_CHECK struct fs_error *fs_range_table_add_text(struct fs_range_table_heap *heap, const char *text,
						       uint32_t *ret);
/* Appends to `fd`. The rows are sorted; of several at one address the last counts. */
FS_MUST_CHECK struct fs_error *fs_range_table_write(int fd, const void *rows, uint64_t count, size_t row_size,
						    const struct fs_range_table_heap *heap);

struct fs_range_table_view {
	int fd;
	uint64_t rows, count, heap;
	size_t row_size;
};

/* A table that cannot be read is empty. */
struct fs_range_table_view fs_range_table_view(int fd, uint64_t offset, size_t row_size);
/* False if no row starts at or before `address`. */
bool fs_range_table_find(const struct fs_range_table_view *table, uint64_t address, void *ret_row);
bool fs_range_table_record(const struct fs_range_table_view *table, uint32_t at, void *out, size_t size);
/* "" if there is none at `at`; NULL when memory runs out. It need not be UTF-8. */
const char *fs_range_table_text(const struct fs_range_table_view *table, uint32_t at, struct fs_arena *arena);
