#include "common/elf/inlines.h"

#include <dwarf.h>

#include "common/elf/dwarf_name.h"
#include "common/elf/range_table.h"

enum {
	DEPTH_MAX = 2 * FS_INLINING_MAX,
};

struct row {
	uint64_t start; /* it lasts until the next */
	uint64_t call;	/* the innermost; 0 for none */
};

struct call {
	uint32_t outer;	     /* the call that it lies in, which was written earlier; 0 for none */
	uint32_t name;	     /* 0 if it has none, and so cannot be shown */
	uint32_t file, line; /* where it was made; 0 if unknown */
};

struct span {
	uint64_t start, end;
	uint32_t call;
};

struct builder {
	Dwarf_Die unit;
	FS_ARRAY(struct span) spans;
	FS_ARRAY(struct row) rows;
	struct fs_range_table_heap heap;
	struct fs_buffer name;
	struct fs_map by_origin; /* to a name, within one unit */
};

static void fs_cleanup_builder(struct builder *builder)
{
	fs_array_fini(&builder->spans);
	fs_array_fini(&builder->rows);
	fs_range_table_heap_fini(&builder->heap);
	fs_buffer_fini(&builder->name);
	fs_map_fini(&builder->by_origin);
}

static struct fs_error *add_name(struct builder *builder, Dwarf_Die *die, uint32_t *ret)
{
	fs_buffer_truncate(&builder->name, 0);
	fs_dwarf_name(&builder->unit, die, &builder->name);
	FS_TRY(fs_buffer_check(&builder->name));
	return fs_range_table_add_text(&builder->heap, fs_buffer_text(&builder->name), ret);
}

static struct fs_error *find_name(struct builder *builder, Dwarf_Die *die, uint32_t *ret)
{
	Dwarf_Attribute attribute;
	Dwarf_Die origin;
	if (!dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), &origin))
		return add_name(builder, die, ret);
	bool added = false;
	uint32_t *known =
		fs_map_put(&builder->by_origin, &origin.addr, sizeof origin.addr, sizeof *known, &added);
	FS_NEED(known);
	if (added)
		FS_TRY(add_name(builder, die, known));
	*ret = *known;
	return NULL;
}

static struct fs_error *find_line(struct builder *builder, Dwarf_Die *die, struct call *call)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file = 0, line = 0;
	Dwarf_Files *files = NULL;
	if (dwarf_formudata(dwarf_attr(die, DW_AT_call_file, &attribute), &file) != 0 ||
	    dwarf_formudata(dwarf_attr(die, DW_AT_call_line, &attribute), &line) != 0 || !line ||
	    line > INT32_MAX || dwarf_getsrcfiles(&builder->unit, &files, NULL) != 0)
		return NULL;
	call->line = (uint32_t)line;
	return fs_range_table_add_text(&builder->heap, dwarf_filesrc(files, file, NULL, NULL) ?: "",
				       &call->file);
}

/* One without a name is kept too, as its lines would otherwise seem another function's. */
static struct fs_error *add_call(struct builder *builder, Dwarf_Die *die, uint32_t outer, uint32_t *ret)
{
	struct call call = { .outer = outer };
	FS_TRY(find_name(builder, die, &call.name));
	FS_TRY(find_line(builder, die, &call));
	FS_TRY(fs_range_table_add_record(&builder->heap, &call, sizeof call, ret));
	Dwarf_Addr base = 0, start = 0, end = 0;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		FS_NEED(start >= end || fs_array_push(&builder->spans, (struct span){ start, end, *ret }));
	}
	return NULL;
}

/* A linker leaves code that it dropped at address 0, where it may overlap what is really there. */
static bool has_code(Dwarf_Die *function)
{
	Dwarf_Addr base = 0, start = 0, end = 0;
	return dwarf_ranges(function, 0, &base, &start, &end) > 0 && start > 1 && start < end;
}

struct place {
	bool in_code;
	uint32_t call;
	unsigned depth;
};

// NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX
static struct fs_error *add_children(struct builder *builder, Dwarf_Die *parent, struct place place)
{
	Dwarf_Die die;
	for (int more = dwarf_child(parent, &die); more == 0; more = dwarf_siblingof(&die, &die)) {
		struct place inner = { place.in_code, place.call, place.depth + 1 };
		int tag = dwarf_tag(&die);
		if (tag == DW_TAG_subprogram)
			inner = (struct place){ has_code(&die), 0, inner.depth };
		if (tag == DW_TAG_inlined_subroutine && place.in_code) {
			inner.call = 0;
			FS_TRY(add_call(builder, &die, place.call, &inner.call));
			inner.in_code =
				inner.call; /* what lies in a call that is left out would seem another's */
		}
		if (inner.depth < DEPTH_MAX)
			FS_TRY(add_children(builder, &die, inner));
	}
	return NULL;
}

static struct fs_error *add_units(struct builder *builder, Dwarf *dwarf)
{
	size_t header_size = 0;
	for (Dwarf_Off at = 0, next = 0; dwarf_nextcu(dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0;
	     at = next) {
		fs_map_fini(&builder->by_origin);
		if (dwarf_offdie(dwarf, at + header_size, &builder->unit))
			FS_TRY(add_children(builder, &builder->unit, (struct place){ 0 }));
	}
	return NULL;
}

/* Of those that start together, the outer comes first. */
static int compare_spans(const void *a, const void *b)
{
	const struct span *left = a, *right = b;
	return FS_COMPARE(left->start, right->start) ?: FS_COMPARE(left->call, right->call);
}

static bool add_row(struct builder *builder, uint64_t start, uint32_t call)
{
	builder->rows.count -=
		builder->rows.count && builder->rows.items[builder->rows.count - 1].start == start;
	return fs_array_push(&builder->rows, (struct row){ start, call });
}

static struct fs_error *flatten(struct builder *builder)
{
	FS_AUTO(array) FS_ARRAY(struct span) open = { 0 };
	fs_array_sort(&builder->spans, compare_spans);
	FS_NEED(fs_array_push(&builder->spans, (struct span){ .start = UINT64_MAX }));
	FS_ARRAY_EACH(span, &builder->spans) {
		while (open.count && open.items[open.count - 1].end <= span->start) {
			uint64_t end = open.items[open.count - 1].end;
			while (open.count && open.items[open.count - 1].end <= end)
				open.count--;
			FS_NEED(add_row(builder, end, open.count ? open.items[open.count - 1].call : 0));
		}
		FS_NEED(add_row(builder, span->start, span->call) && fs_array_push(&open, *span));
	}
	return NULL;
}

struct fs_error *fs_inlines_write_with_lines(Dwarf *dwarf, int fd)
{
	FS_AUTO(builder) struct builder builder = { 0 };
	FS_TRY(add_units(&builder, dwarf));
	FS_TRY(flatten(&builder));
	return fs_range_table_write(fd, builder.rows.items, builder.rows.count, sizeof(struct row),
				    &builder.heap);
}

struct fs_error *fs_inlines_find_places(int fd, uint64_t offset, uint64_t address, struct fs_arena *arena,
					struct fs_source_place places[static FS_INLINING_MAX + 1],
					size_t *ret_count)
{
	struct fs_range_table_view table = fs_range_table_view(fd, offset, sizeof(struct row));
	struct row row = { 0 };
	struct call call;
	size_t count = 0;
	*ret_count = 0;
	places[0] = (struct fs_source_place){ "", "", 0 };
	if (!fs_range_table_find(&table, address, &row) && !table.count)
		return NULL;
	for (uint32_t at = (uint32_t)row.call; at; at = call.outer) {
		if (count == FS_INLINING_MAX || !fs_range_table_record(&table, at, &call, sizeof call))
			return NULL;
		const char *name = fs_range_table_text(&table, call.name, arena),
			   *file = fs_range_table_text(&table, call.file, arena);
		FS_NEED(name && file);
		if (!*name)
			return NULL;
		places[count++].function = name;
		places[count] = (struct fs_source_place){ "", file, *file ? call.line : 0 };
	}
	*ret_count = count + 1;
	return NULL;
}
