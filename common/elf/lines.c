#include "common/elf/lines.h"

#include <dwarf.h>

#include "common/elf/dwarf_index.h"
#include "common/elf/range_table.h"

enum {
	ROWS_MAX = 128 << 20
};

struct row {
	uint64_t start;	     /* it lasts until the next */
	uint32_t file, line; /* both 0 for none */
};

struct builder {
	Dwarf *dwarf;
	struct fs_dwarf_index units, functions; /* the latter of one unit */
	FS_ARRAY(struct row) rows;
	struct fs_range_table_heap heap;
};

static void fs_cleanup_builder(struct builder *builder)
{
	fs_dwarf_index_fini(&builder->units);
	fs_dwarf_index_fini(&builder->functions);
	fs_array_fini(&builder->rows);
	fs_range_table_heap_fini(&builder->heap);
}

/*
 * As in source.c: several units may claim the code of a template, libdw sorts the rows of dropped code in
 * among the real ones, and without its function a line might be that of an inlined call.
 */
static bool describes(struct builder *builder, Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Die found;
	return address >= builder->functions.dropped_end &&
	       fs_dwarf_index_find(&builder->units, builder->dwarf, address, &found) &&
	       found.addr == unit->addr &&
	       (fs_dwarf_index_find(&builder->functions, builder->dwarf, address, &found) ||
		dwarf_srclang(unit) == DW_LANG_Mips_Assembler);
}

/* The last row is always the end of a range. */
static struct fs_error *add_range(struct builder *builder, struct row row, uint64_t end)
{
	if (builder->rows.count && builder->rows.items[builder->rows.count - 1].start == row.start)
		builder->rows.count--;
	if (builder->rows.count >= ROWS_MAX)
		return fs_error_new(FS_LIMIT, "it has too many lines");
	const struct row *last = builder->rows.count ? &builder->rows.items[builder->rows.count - 1] : NULL;
	FS_NEED((last && last->file == row.file && last->line == row.line) ||
		fs_array_push(&builder->rows, row));
	FS_NEED(fs_array_push(&builder->rows, (struct row){ .start = end }));
	return NULL;
}

static struct fs_error *add_unit(struct builder *builder, Dwarf_Die *unit)
{
	Dwarf_Lines *lines = NULL;
	size_t count = 0;
	if (dwarf_tag(unit) != DW_TAG_compile_unit || dwarf_getsrclines(unit, &lines, &count) != 0)
		return NULL;
	fs_dwarf_index_fini(&builder->functions);
	FS_TRY(fs_dwarf_index_functions(&builder->functions, unit, true));
	const char *last_path = NULL;
	uint32_t file = 0;
	for (size_t i = 0; i + 1 < count; i++) {
		Dwarf_Line *line = dwarf_onesrcline(lines, i);
		Dwarf_Addr start = 0, end = 0;
		bool is_end = true;
		int number = 0;
		dwarf_lineaddr(line, &start);
		dwarf_lineaddr(dwarf_onesrcline(lines, i + 1), &end);
		dwarf_lineendsequence(line, &is_end);
		dwarf_lineno(line, &number);
		const char *path = dwarf_linesrc(line, NULL, NULL);
		if (is_end || start >= end || number <= 0 || !path || !describes(builder, unit, start))
			continue;
		if (path != last_path)
			FS_TRY(fs_range_table_add_text(&builder->heap, path, &file));
		last_path = path;
		FS_TRY(add_range(builder, (struct row){ start, file, (uint32_t)number }, end));
	}
	return NULL;
}

/* The end of one range gives way to the start of another. */
static int compare_rows(const void *a, const void *b)
{
	const struct row *left = a, *right = b;
	return FS_COMPARE(left->start, right->start) ?: FS_COMPARE(left->line, right->line);
}

struct fs_error *fs_lines_write(Dwarf *dwarf, int fd)
{
	FS_AUTO(builder) struct builder builder = { .dwarf = dwarf };
	FS_TRY(fs_dwarf_index_units(&builder.units, dwarf));
	size_t header_size = 0;
	for (Dwarf_Off at = 0, next = 0; dwarf_nextcu(dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0;
	     at = next) {
		Dwarf_Die unit;
		if (dwarf_offdie(dwarf, at + header_size, &unit))
			FS_TRY(add_unit(&builder, &unit));
	}
	fs_array_sort(&builder.rows, compare_rows);
	return fs_range_table_write(fd, builder.rows.items, builder.rows.count, sizeof(struct row),
				    &builder.heap);
}

struct fs_error *fs_lines_find(int fd, uint64_t offset, uint64_t address, struct fs_arena *arena,
			       struct fs_source_place *out)
{
	struct fs_range_table_view table = fs_range_table_view(fd, offset, sizeof(struct row));
	struct row row;
	if (!fs_range_table_find(&table, address, &row))
		return NULL;
	FS_NEED(out->file = fs_range_table_text(&table, row.file, arena));
	out->line = *out->file ? row.line : 0;
	return NULL;
}
