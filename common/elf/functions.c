#include "common/elf/functions.h"

#include "common/elf/demangle.h"
#include "common/elf/range_table.h"
#include "common/elf/symbols.h"

struct row {
	uint64_t start;	   /* it lasts until the next */
	uint32_t function; /* 0 for none */
	uint16_t has_no_size, is_rust;
};

struct function {
	uint64_t start;
	uint32_t name, variant;
};

struct builder {
	struct fs_symbols *symbols;
	FS_ARRAY(uint64_t) bounds;
	FS_ARRAY(struct row) rows;
	struct fs_map by_start; /* to a place in the heap */
	struct fs_range_table_heap heap;
	bool is_rust;
};

static void fs_cleanup_builder(struct builder *builder)
{
	fs_symbols_free(builder->symbols);
	fs_array_fini(&builder->bounds);
	fs_array_fini(&builder->rows);
	fs_map_fini(&builder->by_start);
	fs_range_table_heap_fini(&builder->heap);
}

static struct fs_error *add_function(struct builder *builder, uint64_t start, uint32_t *ret)
{
	FS_AUTO(buffer) struct fs_buffer symbol = { 0 };
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	struct function function = { .start = start };
	fs_symbols_name(builder->symbols, start, &symbol);
	const char *variant = symbol.size ? fs_demangle((char *)symbol.data, &name) : "";
	FS_NEED(!symbol.failed && !name.failed);
	FS_TRY(fs_range_table_add_text(&builder->heap, fs_buffer_text(&name), &function.name));
	FS_TRY(fs_range_table_add_text(&builder->heap, variant, &function.variant));
	return fs_range_table_add_record(&builder->heap, &function, sizeof function, ret);
}

static struct fs_error *add_row(struct builder *builder, uint64_t address)
{
	struct row row = { .start = address };
	uint64_t start = 0;
	bool has_size = fs_symbols_find(builder->symbols, address, 0, &start);
	if (has_size || fs_symbols_find(builder->symbols, address, address, &start)) {
		uint32_t *known = fs_map_put(&builder->by_start, &start, sizeof start, sizeof *known, NULL);
		FS_NEED(known);
		if (!*known)
			FS_TRY(add_function(builder, start, known));
		row = (struct row){ address, *known, !has_size, builder->is_rust };
	}
	FS_NEED(fs_array_push(&builder->rows, row));
	return NULL;
}

struct fs_error *fs_functions_write(const struct fs_elf *elf, int fd, uint64_t *ret_count)
{
	FS_AUTO(builder) struct builder builder = { 0 };
	FS_TRY(fs_symbols_load(elf, NULL, &builder.symbols));
	builder.is_rust =
		fs_symbol_address(elf, "rust_eh_personality") || fs_symbol_address(elf, "rust_panic");
	uint64_t start = 0, end = 0;
	for (size_t i = 0; fs_symbols_extent(builder.symbols, i, &start, &end); i++)
		FS_NEED(fs_array_push(&builder.bounds, start) && fs_array_push(&builder.bounds, end));
	fs_array_sort(&builder.bounds, fs_compare_leading_u64);
	FS_ARRAY_EACH(bound, &builder.bounds)
		if (bound == builder.bounds.items || bound[-1] != *bound)
			FS_TRY(add_row(&builder, *bound));
	*ret_count = fs_map_count(&builder.by_start);
	return fs_range_table_write(fd, builder.rows.items, builder.rows.count, sizeof(struct row),
				    &builder.heap);
}

struct fs_error *fs_functions_find(int fd, uint64_t offset, uint64_t address, uint64_t function_start,
				   struct fs_arena *arena, struct fs_function *ret)
{
	struct fs_range_table_view table = fs_range_table_view(fd, offset, sizeof(struct row));
	struct row row;
	struct function function;
	*ret = (struct fs_function){ .name = "", .variant = "" };
	if (!fs_range_table_find(&table, address, &row) ||
	    !fs_range_table_record(&table, row.function, &function, sizeof function) ||
	    (row.has_no_size && function.start != function_start))
		return NULL;
	ret->start = function.start;
	ret->is_rust = row.is_rust;
	FS_NEED((ret->name = fs_range_table_text(&table, function.name, arena)) &&
		(ret->variant = fs_range_table_text(&table, function.variant, arena)));
	return NULL;
}
