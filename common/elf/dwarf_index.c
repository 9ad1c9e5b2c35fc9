#include "common/elf/dwarf_index.h"

#include <dwarf.h>

#include "common/base/map.h"

enum {
	STEPS_MAX = 1 << 22,
	UNITS_MAX = 1 << 17,
	DEPTH_MAX = 32,
	OVERLAPS_MAX = 8,
};

static struct fs_error *add_span(struct fs_dwarf_index *index, uint64_t start, uint64_t end, Dwarf_Off die)
{
	if (start <= 1)
		index->dropped_end = FS_MAX(index->dropped_end, end);
	else if (start < end)
		FS_NEED(fs_array_push(&index->spans, (struct fs_dwarf_span){ start, end, die }));
	return NULL;
}

static struct fs_error *add_ranges(struct fs_dwarf_index *index, Dwarf_Die *die)
{
	Dwarf_Addr base = 0, start = 0, end = 0;
	for (ptrdiff_t at = 0;
	     index->steps++ < STEPS_MAX && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		FS_TRY(add_span(index, start, end, dwarf_dieoffset(die)));
	return NULL;
}

/* .debug_aranges spares reading the units, but clang writes none, and a program may mix compilers. */
struct fs_error *fs_dwarf_index_units(struct fs_dwarf_index *index, Dwarf *dwarf)
{
	FS_AUTO(map) struct fs_map listed = { 0 };
	Dwarf_Aranges *table = NULL;
	size_t count = 0, header_size = 0;
	if (dwarf_getaranges(dwarf, &table, &count) != 0)
		count = 0;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Addr start = 0;
		Dwarf_Word size = 0;
		Dwarf_Off die = 0;
		dwarf_getarangeinfo(dwarf_onearange(table, i), &start, &size, &die);
		FS_TRY(add_span(index, start, start + size, die));
		FS_NEED(fs_map_put(&listed, &die, sizeof die, 0, NULL));
	}
	Dwarf_Off at = 0, next = 0;
	for (size_t i = 0;
	     i < UNITS_MAX && dwarf_nextcu(dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0;
	     i++, at = next) {
		Dwarf_Off offset = at + header_size;
		Dwarf_Die unit;
		if (!fs_map_get(&listed, &offset, sizeof offset) && dwarf_offdie(dwarf, offset, &unit))
			FS_TRY(add_ranges(index, &unit));
	}
	fs_array_sort(&index->spans, fs_compare_leading_u64);
	return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX
static struct fs_error *add_functions(struct fs_dwarf_index *index, Dwarf_Die *parent, bool thoroughly,
				      unsigned depth)
{
	Dwarf_Die child;
	for (int more = dwarf_child(parent, &child); more == 0 && index->steps++ < STEPS_MAX;
	     more = dwarf_siblingof(&child, &child)) {
		int tag = dwarf_tag(&child);
		if (tag == DW_TAG_subprogram)
			FS_TRY(add_ranges(index, &child));
		if (depth < DEPTH_MAX &&
		    (tag == DW_TAG_namespace || (thoroughly && tag != DW_TAG_inlined_subroutine)))
			FS_TRY(add_functions(index, &child, thoroughly, depth + 1));
	}
	return NULL;
}

struct fs_error *fs_dwarf_index_functions(struct fs_dwarf_index *index, Dwarf_Die *unit, bool thoroughly)
{
	struct fs_error *error = add_functions(index, unit, thoroughly, 0);
	fs_array_sort(&index->spans, fs_compare_leading_u64);
	return error;
}

bool fs_dwarf_index_find(const struct fs_dwarf_index *index, Dwarf *dwarf, uint64_t address, Dwarf_Die *ret)
{
	size_t end = fs_array_count_up_to(&index->spans, address);
	for (size_t i = end; i > 0 && end - i < OVERLAPS_MAX; i--)
		if (address < index->spans.items[i - 1].end)
			return dwarf_offdie(dwarf, index->spans.items[i - 1].die, ret);
	return false;
}

void fs_dwarf_index_fini(struct fs_dwarf_index *index)
{
	fs_array_fini(&index->spans);
	*index = (struct fs_dwarf_index){ 0 };
}
