#include "agent/runtime/dotnet/assembly/entry_points.h"

#include "agent/runtime/dotnet/assembly/native_format.h"
#include "agent/runtime/dotnet/assembly/precompiled.h"
#include "agent/runtime/dotnet/assembly/signature.h"

enum {
	VERSION_OLDEST = 9,  /* of .NET 8; .NET 9 writes 10 */
	VERSION_NEWEST = 16, /* of .NET 10 */
	SECTIONS_MAX = 64,
	SECTION_SIZE_MAX = 16 << 20,
	PARTS_MAX = 1 << 20,
	ATTEMPTS_MAX = 3, /* a read may fail just once, but bad bytes stay bad */
};

enum {
	SECTION_METHODS = 103,
	SECTION_HANDLERS = 104,
	SECTION_DEBUG_INFO = 105,
	SECTION_INSTANCES = 109,
	SECTION_MANIFEST = 112,
	SECTION_COLD_PARTS = 120,
};

struct header {
	char signature[4];
	uint16_t major, minor;
	uint32_t flags, section_count;
};

struct section {
	uint32_t kind;
	struct fs_extent extent;
};

static struct fs_slice *span_for(struct fs_entry_points *points, uint32_t kind)
{
	switch (kind) {
	case SECTION_METHODS:
		return &points->methods;
	case SECTION_HANDLERS:
		return &points->handlers;
	case SECTION_DEBUG_INFO:
		return &points->debug_info;
	case SECTION_INSTANCES:
		return &points->instances;
	case SECTION_MANIFEST:
		return &points->manifest;
	case SECTION_COLD_PARTS:
		return &points->cold_parts;
	default:
		return NULL;
	}
}

static bool read_sections(const struct fs_pe_image *image, struct fs_entry_points *points)
{
	struct fs_slice slice = fs_pe_from(image, image->precompiled.rva);
	struct header header;
	struct section sections[SECTIONS_MAX];
	if (!fs_slice_read(slice, 0, &header, sizeof header) || memcmp(header.signature, "RTR", 4) != 0)
		return false;
	if (header.major < VERSION_OLDEST || header.major > VERSION_NEWEST || !image->metadata.size)
		return true;
	if (header.section_count > SECTIONS_MAX ||
	    !fs_slice_read(slice, sizeof header, sections, header.section_count * sizeof *sections))
		return false;
	for (uint32_t i = 0; i < header.section_count; i++) {
		struct fs_slice *wanted = span_for(points, sections[i].kind);
		if (wanted)
			*wanted = fs_pe_slice(image, sections[i].extent);
	}
	points->version = header.major;
	points->count = image->functions.size / sizeof(struct fs_code_part);
	return points->count <= PARTS_MAX;
}

/* The cursor is at the number of the method's first part. Its low bits say whether fixups follow. */
static bool claim_part(struct fs_entry_points *points, struct fs_cursor *cursor, uint32_t entry)
{
	uint32_t number = fs_native_number(cursor);
	uint32_t part = number >> (number & 1 ? 2 : 1);
	if (cursor->failed || part >= points->count)
		return false;
	points->entries[part] = points->entries[part] ? FS_ENTRY_SHARED : entry;
	return true;
}

static bool add_methods(struct fs_entry_points *points, struct fs_cursor *cursor)
{
	uint32_t count = fs_native_array_count(cursor);
	if (count > FS_ROW_MAX)
		return false;
	for (uint32_t i = 0; i < count && !cursor->failed; i++)
		if (fs_native_array_seek(cursor, i) && !claim_part(points, cursor, i + 1))
			return false;
	return !cursor->failed;
}

static bool add_instances(struct fs_entry_points *points, struct fs_cursor *cursor)
{
	uint64_t seen = 0;
	struct fs_native_entries entries = fs_native_table_entries(cursor);
	while (fs_native_table_next(cursor, &entries)) {
		uint32_t offset = (uint32_t)cursor->at;
		struct fs_method_signature signature;
		/* One that we cannot read leaves its part without a name, and does no harm to the others. */
		bool is_read = fs_signature_read_method(cursor, &signature);
		if (is_read && !claim_part(points, cursor, FS_ENTRY_INSTANCE | offset))
			return false;
		cursor->failed = false;
		/* Real signatures do not overlap. Entries that all led to a long one would take hours. */
		seen += cursor->at - offset;
		if (seen > cursor->slice.size)
			return false;
	}
	return !cursor->failed;
}

/* Entries lie in no useful order, so the whole section is held for the moment. */
static bool add_section(struct fs_entry_points *points, struct fs_slice section,
			bool (*add)(struct fs_entry_points *, struct fs_cursor *))
{
	FS_AUTO(free) uint8_t *copy = fs_slice_dup(section, SECTION_SIZE_MAX);
	struct fs_cursor cursor = { .slice = section, .copy = copy };
	return !section.size || (copy && add(points, &cursor));
}

static struct fs_entry_points *make_index(const struct fs_pe_image *image)
{
	struct fs_entry_points head = { 0 };
	if (!read_sections(image, &head))
		return NULL;
	FS_AUTO(free) struct fs_entry_points *points = calloc(1, sizeof head + head.count * sizeof(uint32_t));
	if (!points)
		return NULL;
	*points = head;
	if (!add_section(points, head.methods, add_methods) ||
	    !add_section(points, head.instances, add_instances))
		return NULL;
	return fs_take(points);
}

const struct fs_entry_points *fs_entry_points_get(struct fs_assembly *assembly)
{
	if (!assembly->entry_points && assembly->failed_indexings < ATTEMPTS_MAX) {
		assembly->entry_points = make_index(&assembly->image);
		assembly->failed_indexings += !assembly->entry_points;
	}
	return assembly->entry_points;
}
