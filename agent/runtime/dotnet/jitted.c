#include "agent/runtime/dotnet/jitted.h"

#include "agent/runtime/dotnet/code_x86_64.h"

#define METHOD_SIZE_MAX (4 * FS_MIB)
#define PAGE (4 * FS_KIB)
#define ADDRESS_END (UINT64_C(1) << 47)

enum {
	CODE_ALIGNMENT = 4,
	HEAP_ALIGNMENT = 16,
	PARTS_MAX = 1 << 14,
	PARTS_OFFSET = 36,
	CANDIDATES_MAX = 1 << 14,
};

struct header {
	uint64_t debug_info, handlers, gc_info, method;
	uint32_t part_count;
	struct fs_code_part body; /* the funclets follow; all count from the start of the heap */
};
_Static_assert(offsetof(struct header, body) == PARTS_OFFSET, "as the runtime has it");

static bool is_pointer(uint64_t word)
{
	return word >= 16 * PAGE && word < ADDRESS_END && word % sizeof word == 0;
}

static bool read_part(const struct fs_memory *memory, uint64_t header, size_t index, struct fs_code_part *ret)
{
	return fs_memory_read(memory, header + PARTS_OFFSET + index * sizeof *ret, ret, sizeof *ret);
}

/* Code holds other pointers too. A header proves itself: its parts start here, and their codes follow them.
 */
static bool is_header(const struct fs_memory *memory, uint64_t address, uint64_t body, struct header *ret)
{
	struct fs_code_part last;
	uint8_t codes[FS_UNWIND_HEADER_SIZE];
	return fs_memory_read(memory, address, ret, sizeof *ret) && is_pointer(ret->method) &&
	       ret->part_count - 1 < PARTS_MAX && (body - ret->body.begin) % HEAP_ALIGNMENT == 0 &&
	       ret->body.begin < ret->body.end && read_part(memory, address, ret->part_count - 1, &last) &&
	       ret->body.end <= last.end && last.end - ret->body.begin <= METHOD_SIZE_MAX &&
	       ret->body.unwind - last.end < HEAP_ALIGNMENT * PAGE &&
	       fs_memory_read(memory, body - ret->body.begin + ret->body.unwind, codes, sizeof codes) &&
	       fs_unwind_codes_size(codes);
}

static bool find_part(const struct fs_memory *memory, const struct header *header, uint64_t address,
		      struct fs_jitted *out)
{
	uint64_t heap = out->body - header->body.begin;
	struct fs_code_part part;
	for (size_t low = 0, high = header->part_count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (!read_part(memory, out->header, middle, &part))
			return false;
		if (address < heap + part.begin) {
			high = middle;
		} else if (address >= heap + part.end) {
			low = middle + 1;
		} else {
			out->start = heap + part.begin;
			out->end = heap + part.end;
			out->codes = heap + part.unwind;
			return true;
		}
	}
	return false;
}

bool fs_jitted_find(const struct fs_memory *memory, uint64_t address, uint64_t floor, struct fs_jitted *ret)
{
	uint8_t page[PAGE + sizeof address];
	floor = FS_MAX(floor, address - FS_MIN(address, METHOD_SIZE_MAX));
	uint64_t body = address - address % CODE_ALIGNMENT, low = body;
	for (size_t candidates = 0; body >= floor + sizeof body && candidates < CANDIDATES_MAX;
	     body -= CODE_ALIGNMENT) {
		uint64_t slot = body - sizeof body, pointer;
		if (slot < low) {
			low = FS_MAX(floor, slot - slot % PAGE);
			if (!fs_memory_read(memory, low, page, body - low))
				return false;
		}
		memcpy(&pointer, page + (slot - low), sizeof pointer);
		struct header header;
		if (!is_pointer(pointer))
			continue;
		candidates++;
		if (!is_header(memory, pointer, body, &header))
			continue;
		*ret = (struct fs_jitted){ .body = body,
					   .header = pointer,
					   .method = header.method,
					   .debug_info = header.debug_info };
		return find_part(memory, &header, address, ret);
	}
	return false;
}

bool fs_jitted_is_in_place(const struct fs_memory *memory, const struct fs_jitted *jitted)
{
	struct header header;
	return fs_memory_word(memory, jitted->body - sizeof jitted->body, sizeof jitted->body) ==
		       jitted->header &&
	       fs_memory_read(memory, jitted->header, &header, sizeof header) &&
	       header.method == jitted->method && header.debug_info == jitted->debug_info;
}
