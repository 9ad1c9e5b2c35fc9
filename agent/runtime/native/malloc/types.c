/* A block's type: the C++ class whose vtable it begins with, or else its size. */
#include <stdio.h>

#include "agent/runtime/native/cxx.h"
#include "agent/runtime/native/malloc/reader.h"

enum {
	CLASS_NAME_MAX = 64,
	UNIT_BITS = 10,
	/* Beyond so many, an address that is no vtable is not remembered for long. */
	KNOWN_MAX = 1 << 18,
};

/* In the order that fs_malloc_type counts on. */
struct fs_error *fs_malloc_add_classes(struct fs_malloc *reader)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	char name[CLASS_NAME_MAX];
	reader->first_class = (uint32_t)reader->heap->types.count;
	for (unsigned exact = 0; exact < FS_EXACT_CLASSES; exact++) {
		snprintf(name, sizeof name, "block of %u B", exact * FS_CHUNK_HEADER + FS_WORD);
		FS_TRY(fs_heap_add_type(reader->heap, 0, 0, name));
	}
	for (unsigned bit = 63; bit >= UNIT_BITS; bit--) {
		unsigned least = 1U << bit % UNIT_BITS;
		snprintf(name, sizeof name, "block of %u-%u %s", least, 2 * least, units[bit / UNIT_BITS]);
		FS_TRY(fs_heap_add_type(reader->heap, 0, 0, name));
	}
	return NULL;
}

/* So that a stray pointer leads into no mapping but a loaded file's. */
static bool read_constant(const void *context, uint64_t address, void *out, size_t size)
{
	const struct fs_malloc *reader = context;
	return fs_spans_find(&reader->constants, address) &&
	       fs_memory_read(&reader->subject->memory, address, out, size);
}

struct fs_error *fs_malloc_learn_vtable(struct fs_malloc *reader, uint64_t address)
{
	const uint32_t *known = fs_map_get(&reader->vtables, &address, sizeof address);
	uint32_t type = known ? *known : 0;
	if (!known) {
		FS_AUTO(buffer) struct fs_buffer name = { 0 };
		if (fs_cxx_put_class(&(struct fs_memory){ .read = read_constant, .context = reader }, address,
				     &name)) {
			FS_TRY(fs_buffer_check(&name));
			FS_TRY(fs_heap_add_type(reader->heap, address, 0, fs_buffer_text(&name)));
			type = (uint32_t)reader->heap->types.count;
		}
		if (type || fs_map_count(&reader->vtables) < KNOWN_MAX) {
			uint32_t *kept =
				fs_map_put(&reader->vtables, &address, sizeof address, sizeof type, NULL);
			FS_NEED(kept);
			*kept = type;
		}
	}
	size_t place = address / FS_WORD % FS_RECENT_VTABLES;
	reader->recent_vtables[place].address = address;
	reader->recent_vtables[place].type = type;
	return NULL;
}
