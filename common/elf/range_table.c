#include "common/elf/range_table.h"

#include "common/base/array.h"
#include "common/base/file.h"

#define HEAP_BYTES_MAX (2048 * FS_MIB)

enum {
	TEXT_BYTES_MAX = UINT16_MAX,
	BLOCK = 4096,
};

void fs_range_table_heap_fini(struct fs_range_table_heap *heap)
{
	fs_buffer_fini(&heap->bytes);
	fs_map_fini(&heap->texts);
}

struct fs_error *fs_range_table_add_record(struct fs_range_table_heap *heap, const void *record, size_t size,
					   uint32_t *ret)
{
	if (heap->bytes.size > HEAP_BYTES_MAX)
		return fs_error_new(FS_LIMIT, "it has too many names");
	if (!heap->bytes.size)
		fs_buffer_append(&heap->bytes, "", 1);
	*ret = (uint32_t)heap->bytes.size;
	fs_buffer_append(&heap->bytes, record, size);
	return fs_buffer_check(&heap->bytes);
}

struct fs_error *fs_range_table_add_text(struct fs_range_table_heap *heap, const char *text, uint32_t *ret)
{
	size_t size = strnlen(text, TEXT_BYTES_MAX + 1);
	*ret = 0;
	if (!size || size > TEXT_BYTES_MAX)
		return NULL;
	uint32_t *known = fs_map_put(&heap->texts, text, size, sizeof *known, NULL);
	FS_NEED(known);
	if (!*known) {
		FS_TRY(fs_range_table_add_record(heap, &(uint16_t){ (uint16_t)size }, sizeof(uint16_t),
						 known));
		fs_buffer_append(&heap->bytes, text, size);
	}
	*ret = *known;
	return fs_buffer_check(&heap->bytes);
}

struct fs_error *fs_range_table_write(int fd, const void *rows, uint64_t count, size_t row_size,
				      const struct fs_range_table_heap *heap)
{
	FS_TRY(fs_write_all(fd, &count, sizeof count));
	FS_TRY(fs_write_all(fd, rows, count * row_size));
	return fs_write_all(fd, heap->bytes.data, heap->bytes.size);
}

struct fs_range_table_view fs_range_table_view(int fd, uint64_t offset, size_t row_size)
{
	uint64_t count = 0;
	if (!fs_read_at(fd, &count, sizeof count, offset) || count > UINT32_MAX)
		count = 0;
	uint64_t rows = offset + sizeof count;
	return (struct fs_range_table_view){ fd, rows, count, rows + count * row_size, row_size };
}

bool fs_range_table_find(const struct fs_range_table_view *table, uint64_t address, void *ret_row)
{
	uint8_t block[BLOCK];
	uint64_t low = 0, high = table->count;
	size_t size = table->row_size;
	while (high - low > BLOCK / size) {
		uint64_t middle = low + (high - low) / 2, start = 0;
		if (!fs_read_at(table->fd, &start, sizeof start, table->rows + middle * size))
			return false;
		*(start <= address ? &low : &high) = middle;
	}
	if (!fs_read_at(table->fd, block, (high - low) * size, table->rows + low * size))
		return false;
	size_t count = fs_count_up_to(block, high - low, size, address);
	if (count)
		memcpy(ret_row, block + (count - 1) * size, size);
	return count;
}

bool fs_range_table_record(const struct fs_range_table_view *table, uint32_t at, void *out, size_t size)
{
	return at && fs_read_at(table->fd, out, size, table->heap + at);
}

const char *fs_range_table_text(const struct fs_range_table_view *table, uint32_t at, struct fs_arena *arena)
{
	uint16_t size = 0;
	if (!fs_range_table_record(table, at, &size, sizeof size))
		return "";
	char *text = fs_arena_alloc(arena, size + 1U, 1);
	return !text || fs_read_at(table->fd, text, size, table->heap + at + sizeof size) ? text : "";
}
