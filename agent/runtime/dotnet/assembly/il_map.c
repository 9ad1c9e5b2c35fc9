#include "agent/runtime/dotnet/assembly/il_map.h"

#include "agent/runtime/dotnet/assembly/bounds.h"

enum {
	VERSION_OLDEST = 8,
	VERSION_PACKED = 10,
	VERSION_NEWEST = 10,
	DEBUG_INFO_MAX = 16 << 20,
};

/* The first byte says what lies between it and the table. */
enum {
	HAS_PATCHPOINTS = 1, /* a first tier's frame, for on-stack replacement */
	HAS_INLINES = 2,
};

static void skip_patchpoints(struct fs_cursor *cursor, unsigned version)
{
	cursor->at += version >= 10 ? 16 : 8; /* the saved registers, and from 10 on the code's address */
	uint64_t locals = fs_cursor_fixed(cursor, 4);
	cursor->at += 4 * (5 + locals); /* the frame's size, four special offsets, and that of each local */
}

bool fs_il_offset_of_jitted(const struct fs_memory *memory, uint64_t debug_info, unsigned version,
			    uint32_t offset, uint32_t *ret)
{
	if (!debug_info || version < VERSION_OLDEST || version > VERSION_NEWEST)
		return false;
	struct fs_cursor cursor = { .slice = { memory, debug_info, DEBUG_INFO_MAX } };
	unsigned flags = fs_cursor_byte(&cursor);
	if (flags & ~(HAS_PATCHPOINTS | HAS_INLINES))
		return false;
	if (flags & HAS_PATCHPOINTS)
		skip_patchpoints(&cursor, version);
	if (flags & HAS_INLINES) {
		uint32_t size = fs_cursor_fixed(&cursor, 4);
		cursor.at += size;
	}
	return fs_bounds_find(&cursor, version >= VERSION_PACKED, offset, ret);
}
