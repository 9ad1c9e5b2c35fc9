#include "agent/runtime/dotnet/assembly/precompiled.h"

#include "agent/runtime/dotnet/assembly/bounds.h"
#include "agent/runtime/dotnet/assembly/entry_points.h"
#include "agent/runtime/dotnet/assembly/instances.h"
#include "agent/runtime/dotnet/assembly/names.h"
#include "agent/runtime/dotnet/assembly/native_format.h"

enum {
	FUNCLETS_MAX = 4096,
	VERSION_PACKED = 16,
	CLAUSE_HAS_FILTER = 1,
};

/* Offsets count from the start of the method. */
struct clause {
	uint32_t flags, try_begin, try_end, handler_begin, handler_end, filter_begin;
};

/* A method's clauses end where those of the next begin. */
struct handled_method {
	uint32_t begin, clauses;
};

/* The first of a method's rarely used parts, which lie behind all others. */
struct cold_part {
	uint32_t index, body;
};

struct body {
	uint32_t index, begin, entry;
	bool is_far; /* the part that was asked for is a cold one */
};

/* In records that start with a 32-bit key and are sorted by it: the last whose key is at most `key`. */
static bool find_record(struct fs_slice records, uint32_t record_size, uint32_t key, uint32_t *ret)
{
	uint32_t low = 0;
	for (uint32_t high = records.size / record_size; low < high;) {
		uint32_t middle = low + (high - low) / 2, found;
		if (!fs_slice_read(records, (uint64_t)middle * record_size, &found, sizeof found))
			return false;
		if (found <= key)
			low = middle + 1;
		else
			high = middle;
	}
	*ret = low - 1;
	return low;
}

static struct fs_slice parts_of(const struct fs_assembly *assembly)
{
	return fs_pe_slice(&assembly->image, assembly->image.functions);
}

static bool read_part(const struct fs_assembly *assembly, uint32_t index, struct fs_code_part *ret)
{
	return fs_slice_read(parts_of(assembly), index * sizeof *ret, ret, sizeof *ret);
}

static bool find_cold_part(const struct fs_entry_points *points, uint32_t index, struct cold_part *ret)
{
	uint32_t at;
	return find_record(points->cold_parts, sizeof *ret, index, &at) &&
	       fs_slice_read(points->cold_parts, at * sizeof *ret, ret, sizeof *ret);
}

/* The body that a part belongs to, if it belongs to any that the index has. */
static bool find_body(struct fs_assembly *assembly, uint32_t index, struct body *ret)
{
	const struct fs_entry_points *points = fs_entry_points_get(assembly);
	if (!points || index >= points->count)
		return false;
	struct cold_part cold;
	bool is_far = find_cold_part(points, index, &cold);
	uint32_t at = is_far ? cold.body : index;
	while (!is_far && at && index - at < FUNCLETS_MAX && !points->entries[at])
		at--;
	struct fs_code_part part;
	if (at >= points->count || !read_part(assembly, at, &part))
		return false;
	*ret = (struct body){ at, part.begin, points->entries[at], is_far };
	return ret->entry && ret->entry != FS_ENTRY_SHARED;
}

/* The body that fs_precompiled_find has settled on. */
static bool recall_body(struct fs_assembly *assembly, const struct fs_precompiled *code, struct body *ret)
{
	return code->method_begin && find_body(assembly, code->index, ret) &&
	       ret->begin == code->method_begin;
}

/* Funclets follow their body, but so would a method that the index lacks. */
static bool has_funclet_at(const struct fs_assembly *assembly, uint32_t method_begin, uint32_t offset)
{
	struct fs_slice handlers = assembly->entry_points->handlers;
	struct handled_method pair[2];
	uint32_t at;
	if (!find_record(handlers, sizeof *pair, method_begin, &at) ||
	    !fs_slice_read(handlers, at * sizeof *pair, pair, sizeof pair) || pair[0].begin != method_begin)
		return false;
	struct clause clause;
	struct fs_slice clauses = fs_pe_slice(
		&assembly->image, (struct fs_extent){ pair[0].clauses, pair[1].clauses - pair[0].clauses });
	for (at = 0; at < FUNCLETS_MAX && fs_slice_read(clauses, at * sizeof clause, &clause, sizeof clause);
	     at++)
		if (clause.handler_begin == offset ||
		    (clause.flags & CLAUSE_HAS_FILTER && clause.filter_begin == offset))
			return true;
	return false;
}

static uint32_t find_method_begin(struct fs_assembly *assembly, const struct fs_precompiled *code)
{
	struct body body;
	if (!find_body(assembly, code->index, &body))
		return 0;
	bool is_certain = body.index == code->index || body.is_far ||
			  has_funclet_at(assembly, body.begin, code->part.begin - body.begin);
	return is_certain ? body.begin : 0;
}

bool fs_precompiled_find(struct fs_assembly *assembly, uint32_t rva, struct fs_precompiled *ret)
{
	struct fs_precompiled code = { 0 };
	if (!assembly->image.is_for_this_system ||
	    !find_record(parts_of(assembly), sizeof code.part, rva, &code.index) ||
	    !read_part(assembly, code.index, &code.part) || rva < code.part.begin || rva >= code.part.end)
		return false;
	code.method_begin = find_method_begin(assembly, &code);
	*ret = code;
	return true;
}

bool fs_precompiled_put_method(struct fs_assembly *assembly, const struct fs_precompiled *code,
			       fs_sibling_fn *sibling, void *context, struct fs_buffer *out,
			       struct fs_definition *ret)
{
	struct body body;
	if (!recall_body(assembly, code, &body))
		return false;
	if (body.entry & FS_ENTRY_INSTANCE)
		return fs_instance_put_method(assembly, body.entry & ~FS_ENTRY_INSTANCE,
					      &(struct fs_siblings){ sibling, context }, out, ret);
	*ret = (struct fs_definition){ assembly, body.entry };
	return fs_assembly_put_method(assembly, body.entry, out);
}

bool fs_precompiled_il_offset(struct fs_assembly *assembly, const struct fs_precompiled *code, uint32_t rva,
			      uint32_t *ret)
{
	struct body body;
	if (!recall_body(assembly, code, &body) || body.is_far || rva < body.begin)
		return false;
	struct fs_cursor cursor = { .slice = assembly->entry_points->debug_info };
	if (!fs_native_array_seek(&cursor, body.index))
		return false;
	uint64_t item = cursor.at;
	uint32_t back = fs_native_number(&cursor); /* to an earlier method's table, if that is the same */
	if (back)
		cursor.at = item - back;
	return fs_bounds_find(&cursor, assembly->entry_points->version >= VERSION_PACKED, rva - body.begin,
			      ret);
}
