/* Finds malloc's two static records by their shape, as no symbol for them is exported. */
#include <stdio.h>

#include "agent/runtime/native/malloc/reader.h"
#include "common/base/text.h"

#define DATA_MAX (64 * FS_MIB)
#define TEXT_SEARCHED_MAX (8 * FS_MIB)
#define BANNER "release version 2."

enum {
	OLDEST_MINOR = 27,
	SAFE_LINKING_MINOR = 32, /* some distributions have it earlier */
	NEWEST_MINOR = 42,
	/* In the first piece of another arena, before its record. */
	PIECE_HEADER_MAX = 64,
	TCACHE_SLACK = 24,
};

/* The links of an empty bin point at where its header would be, were it a chunk. The last bin is never used.
 */
static bool is_main_arena(const struct fs_malloc *reader, uint64_t address,
			  const struct fs_arena_record *arena)
{
	uint64_t last_bin = address + offsetof(struct fs_arena_record, bins[FS_BINS - 2]);
	if (!arena->top)
		return arena->next == address && arena->threads == 1 && !arena->bytes;
	if (arena->bins[FS_BINS - 1][0] != last_bin || arena->bins[FS_BINS - 1][1] != last_bin)
		return false;
	uint64_t offset = arena->next % FS_PAGE;
	return arena->next == address ||
	       (offset <= PIECE_HEADER_MAX && fs_spans_find(&reader->anonymous, arena->next) &&
		fs_memory_word(&reader->pages.memory, arena->next - offset, FS_WORD) == arena->next);
}

static bool are_parameters(const struct fs_malloc_parameters *found, const struct fs_arena_record *arena)
{
	const int32_t *counters = fs_malloc_counters(found);
	uint64_t largest = found->tcache_bins * FS_CHUNK_HEADER + FS_WORD;
	return found->tcache_bins - 1 < FS_TCACHE_BINS && found->tcache_block_max + TCACHE_SLACK >= largest &&
	       (found->tcache_bins == FS_TCACHE_BINS || found->tcache_block_max <= largest + TCACHE_SLACK) &&
	       found->tcache_depth <= UINT16_MAX && (uint32_t)counters[FS_IS_THRESHOLD_FIXED] <= 1 &&
	       counters[FS_MAPPED_COUNT] >= 0 && counters[FS_MOST_MAPPED_COUNT] >= 0 &&
	       (found->mapped_bytes | found->most_mapped_bytes) % FS_PAGE == 0 &&
	       (!arena->bytes || found->base >= FS_PAGE);
}

static uint64_t distance(uint64_t one, uint64_t other)
{
	return FS_MAX(one, other) - FS_MIN(one, other);
}

/* Both have values from the start, so they are in the part of the data that the file fills. */
static struct fs_error *search_image(struct fs_malloc *reader, const struct fs_malloc_image *image,
				     bool *ret_is_used)
{
	uint64_t start = fs_align_up(image->data.start, FS_WORD);
	if (!start || image->filled_end <= start)
		return NULL;
	size_t size = FS_MIN(image->filled_end - start, DATA_MAX);
	FS_AUTO(free) uint8_t *data = calloc(1, size);
	FS_NEED(data);
	for (size_t at = 0, part = 0; at < size; at += part) {
		part = FS_MIN(size - at, FS_PAGE - (start + at) % FS_PAGE);
		fs_memory_read(&reader->subject->memory, start + at, data + at,
			       part); /* there may be holes */
	}
	const struct fs_arena_record *arena = NULL;
	for (size_t at = 0; !arena && at + sizeof *arena <= size; at += FS_WORD) {
		if (!is_main_arena(reader, start + at, (const void *)(data + at)))
			continue;
		arena = (const void *)(data + at);
		reader->main_arena = start + at;
		*ret_is_used = arena->bytes || arena->next != reader->main_arena;
	}
	for (size_t at = 0; arena && at + sizeof(struct fs_malloc_parameters) <= size; at += FS_WORD) {
		const struct fs_malloc_parameters *found = (const void *)(data + at);
		if (are_parameters(found, arena) && distance(start + at, reader->main_arena) <
							    distance(reader->parameters, reader->main_arena))
			reader->parameters = start + at;
	}
	return NULL;
}

/* From the text that the library prints when it is run. 0 if there is none, as in a static program. */
static unsigned find_minor_version(const struct fs_malloc_image *image)
{
	char text[64 * FS_KIB];
	size_t overlap = 2 * sizeof BANNER;
	uint64_t size = FS_MIN(image->end - image->start, TEXT_SEARCHED_MAX);
	for (uint64_t at = 0; fs_module_is_readable(image->module) && at < size;
	     at += sizeof text - overlap) {
		ssize_t count = pread(image->module->elf->fd, text, sizeof text - 1, (off_t)at);
		if (count < (ssize_t)overlap)
			break;
		text[count] = '\0';
		const char *found = memmem(text, (size_t)count - sizeof "NN", BANNER, strlen(BANNER));
		if (found)
			return (unsigned)strtoul(found + strlen(BANNER), NULL, 10) % 1000;
	}
	return 0;
}

static struct fs_error *check_library(struct fs_malloc *reader, const struct fs_malloc_image *library)
{
	unsigned minor = find_minor_version(library);
	if (minor && (minor < OLDEST_MINOR || minor > NEWEST_MINOR))
		return fs_error_new(
			FS_UNSUPPORTED,
			"this process has glibc 2.%u, and only the malloc of 2.%d to 2.%d can be read", minor,
			OLDEST_MINOR, NEWEST_MINOR);
	if (!minor)
		return NULL;
	snprintf(reader->version, sizeof reader->version, "2.%u", minor);
	reader->linking = minor >= SAFE_LINKING_MINOR ? FS_LINKING_SAFE : FS_LINKING_UNKNOWN;
	return NULL;
}

static bool is_32_bit(const struct fs_malloc *reader)
{
	const struct fs_module *program = reader->subject->target->executable;
	if (program && program->elf)
		return !program->elf->is_64_bit;
	return reader->mappings->count &&
	       reader->mappings->items[reader->mappings->count - 1].start <= UINT32_MAX;
}

struct fs_error *fs_malloc_discover(struct fs_malloc *reader)
{
	static const char *const libraries[] = { "libc.so.6", "libc-2.*.so", NULL };
	bool is_used = false;
	if (is_32_bit(reader))
		return fs_error_new(FS_UNSUPPORTED,
				    "this is a 32-bit process, and only a 64-bit heap can be read");
	FS_ARRAY_EACH(image, &reader->images) {
		if (is_used || !fs_matches_any(libraries, image->module->name))
			continue;
		reader->parameters = 0;
		FS_TRY(check_library(reader, image));
		FS_TRY(search_image(reader, image, &is_used));
	}
	FS_ARRAY_EACH(image, &reader->images) {
		const struct fs_module *program = reader->subject->target->executable;
		if (!reader->main_arena && (!program || image->module == program))
			FS_TRY(search_image(reader, image, &is_used));
	}
	FS_TRY(fs_malloc_name_others(reader, is_used));
	const struct fs_malloc_image *home = fs_malloc_image_at(reader, reader->main_arena);
	if (!home || !reader->parameters)
		return fs_error_new(
			FS_UNSUPPORTED,
			"no malloc of glibc 2.%d to 2.%d is found in this process: it has another "
			"allocator or C library%s",
			OLDEST_MINOR, NEWEST_MINOR,
			reader->subject->proc < 0 ? ", or the core lacks the library's data" : "");
	uint64_t function =
		fs_module_is_readable(home->module) ? fs_symbol_address(home->module->elf, "malloc") : 0;
	reader->malloc_function = function ? function + home->bias : 0;
	return NULL;
}
