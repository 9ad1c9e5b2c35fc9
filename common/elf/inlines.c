#include "common/elf/inlines.h"

#include <dwarf.h>

#include "common/base/file.h"
#include "common/base/map.h"
#include "common/elf/dwarf_file.h"
#include "common/elf/dwarf_name.h"
#include "common/elf/source.h"

#define CALL_BYTES_MAX (256 * FS_MIB)

enum {
	SPANS_MAX = 8 << 20,
	DEPTH_MAX = 2 * FS_INLINING_MAX,
	NAME_BYTES_MAX = 64 * FS_KIB,
};

/* The file is the number of rows, the rows, and then the calls and their names, which offsets point into. */
struct row {
	uint64_t start; /* it lasts until the next */
	uint64_t call;	/* the innermost; 0 for none */
};

struct call {
	uint32_t outer; /* the call that it lies in, which was written earlier; 0 for none */
	uint32_t name, name_size;
};

struct span {
	uint64_t start, end;
	uint32_t call;
};

struct builder {
	Dwarf_Die unit;
	FS_ARRAY(struct span) spans;
	FS_ARRAY(struct row) rows;
	struct fs_buffer calls, name;
	struct fs_map by_origin,
		by_name; /* to a struct call that has only its name; the first for one unit */
};

static void fs_cleanup_builder(struct builder *builder)
{
	fs_array_fini(&builder->spans);
	fs_array_fini(&builder->rows);
	fs_buffer_fini(&builder->calls);
	fs_buffer_fini(&builder->name);
	fs_map_fini(&builder->by_origin);
	fs_map_fini(&builder->by_name);
}

static struct fs_error *add_name(struct builder *builder, Dwarf_Die *die, struct call *ret)
{
	struct fs_buffer *name = &builder->name;
	fs_buffer_truncate(name, 0);
	fs_dwarf_name(&builder->unit, die, name);
	FS_TRY(fs_buffer_check(name));
	if (!name->size || name->size > NAME_BYTES_MAX)
		return NULL;
	bool added = false;
	struct call *known = fs_map_put(&builder->by_name, name->data, name->size, sizeof *known, &added);
	FS_NEED(known);
	if (added) {
		*known = (struct call){ 0, (uint32_t)builder->calls.size, (uint32_t)name->size };
		fs_buffer_append(&builder->calls, name->data, name->size);
	}
	*ret = *known;
	return NULL;
}

/* Leaves *ret alone if the function has no name. */
static struct fs_error *find_name(struct builder *builder, Dwarf_Die *die, struct call *ret)
{
	Dwarf_Attribute attribute;
	Dwarf_Die origin;
	if (!dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), &origin))
		return add_name(builder, die, ret);
	bool added = false;
	struct call *known =
		fs_map_put(&builder->by_origin, &origin.addr, sizeof origin.addr, sizeof *known, &added);
	FS_NEED(known);
	if (added)
		FS_TRY(add_name(builder, die, known));
	*ret = *known;
	return NULL;
}

/* Leaves *ret 0 if the call cannot be shown. */
static struct fs_error *add_call(struct builder *builder, Dwarf_Die *die, uint32_t outer, uint32_t *ret)
{
	struct call call = { 0 };
	FS_TRY(find_name(builder, die, &call));
	if (!call.name_size)
		return NULL;
	call.outer = outer;
	*ret = (uint32_t)builder->calls.size;
	fs_buffer_append(&builder->calls, &call, sizeof call);
	Dwarf_Addr base = 0, start = 0, end = 0;
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		if (builder->spans.count == SPANS_MAX || builder->calls.size > CALL_BYTES_MAX)
			return fs_error_new(FS_LIMIT, "it has too many inlined calls");
		FS_NEED(start >= end || fs_array_push(&builder->spans, (struct span){ start, end, *ret }));
	}
	return fs_buffer_check(&builder->calls);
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

static struct fs_error *write_table(Dwarf *dwarf, int fd)
{
	FS_AUTO(builder) struct builder builder = { 0 };
	fs_buffer_append(&builder.calls, "", 1); /* so that no call is at 0 */
	FS_TRY(add_units(&builder, dwarf));
	FS_TRY(flatten(&builder));
	uint64_t count = builder.rows.count;
	FS_TRY(fs_write_all(fd, &count, sizeof count));
	FS_TRY(fs_write_all(fd, builder.rows.items, count * sizeof(struct row)));
	return fs_write_all(fd, builder.calls.data, builder.calls.size);
}

struct fs_error *fs_inlines_write(const struct fs_elf *elf, const struct fs_elf *shared, int fd)
{
	struct fs_dwarf_file file = { 0 }, shared_file = { 0 };
	if (!fs_dwarf_file_open(&file, elf, false))
		return fs_error_new(FS_MALFORMED, "its DWARF is damaged or too large");
	if (shared && fs_dwarf_file_open(&shared_file, shared, false))
		dwarf_setalt(file.dwarf, shared_file.dwarf);
	struct fs_error *error = write_table(file.dwarf, fd);
	fs_dwarf_file_close(&file);
	fs_dwarf_file_close(&shared_file);
	return error;
}

static uint64_t find_call(int fd, uint64_t count, uint64_t address)
{
	uint64_t call = 0;
	for (uint64_t low = 0, high = count; low < high;) {
		uint64_t middle = low + (high - low) / 2;
		struct row row;
		if (!fs_read_at(fd, &row, sizeof row, sizeof count + middle * sizeof row))
			return 0;
		if (row.start <= address) {
			call = row.call;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return call;
}

size_t fs_inlines_find(int fd, uint64_t address, struct fs_buffer *out)
{
	uint64_t rows = 0;
	fs_buffer_truncate(out, 0);
	if (!fs_read_at(fd, &rows, sizeof rows, 0))
		return 0;
	uint64_t base = sizeof rows + rows * sizeof(struct row);
	size_t count = 0;
	struct call call;
	for (uint64_t at = find_call(fd, rows, address); at; at = call.outer, count++) {
		if (count == FS_INLINING_MAX || !fs_read_at(fd, &call, sizeof call, base + at) ||
		    !call.name_size || call.name_size > NAME_BYTES_MAX)
			return 0;
		uint8_t *name = fs_buffer_extend(out, call.name_size + 1);
		if (!name || !fs_read_at(fd, name, call.name_size, base + call.name) ||
		    memchr(name, '\0', call.name_size))
			return 0;
		name[call.name_size] = '\0';
	}
	return count;
}
