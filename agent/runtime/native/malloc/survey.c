/* Where malloc's memory is, before any block is looked at. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "agent/runtime/native/malloc/reader.h"
#include "common/base/clock.h"

enum {
	SENTENCE_MAX = 512
};

struct fs_error *fs_malloc_fault(struct fs_malloc *reader, uint64_t address, const char *format, ...)
{
	char text[SENTENCE_MAX];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	reader->fault = reader->fault ?: address | 1;
	reader->heap->is_partial = true;
	return fs_heap_say(reader->heap, &reader->heap->notes, "%s", text);
}

struct fs_error *fs_malloc_may_go_on(const struct fs_malloc *reader)
{
	if (reader->heap->is_full)
		return fs_allowance_spent(&reader->heap->allowance);
	return fs_clock_boot() > reader->subject->deadline ? fs_error_new(FS_TIMEOUT, "the pause is over")
							   : NULL;
}

struct fs_malloc_region *fs_malloc_region_at(const struct fs_malloc *reader, uint64_t address)
{
	size_t count = fs_array_count_up_to(&reader->regions, address);
	return count && address < reader->regions.items[count - 1].end ? &reader->regions.items[count - 1]
								       : NULL;
}

const struct fs_proc_mapping *fs_malloc_mapping_at(const struct fs_malloc *reader, uint64_t address)
{
	size_t count = fs_array_count_up_to(reader->mappings, address);
	return count && address < reader->mappings->items[count - 1].end ? &reader->mappings->items[count - 1]
									 : NULL;
}

static struct fs_error *settle_regions(struct fs_malloc *reader)
{
	size_t kept = 0;
	reader->owned.all.count = 0;
	fs_array_sort(&reader->regions, fs_compare_leading_u64);
	FS_ARRAY_EACH(region, &reader->regions) {
		if (kept && region->start < reader->regions.items[kept - 1].end) {
			FS_TRY(fs_malloc_fault(reader, region->start,
					       "The heap is corrupt: malloc's records claim 0x%" PRIx64
					       " twice.",
					       region->start));
			continue;
		}
		FS_NEED(fs_spans_add(&reader->owned, region->start, region->end));
		reader->regions.items[kept++] = *region;
	}
	reader->regions.count = kept;
	fs_spans_seal(&reader->owned);
	return NULL;
}

struct fs_error *fs_malloc_survey(struct fs_malloc *reader)
{
	uint64_t scattered = 0;
	reader->arenas.count = reader->regions.count = reader->strays.all.count = reader->window.size = 0;
	reader->fault = reader->unread_bytes = 0;
	fs_pages_forget(&reader->pages);
	FS_TRY(fs_malloc_list_images(reader));
	FS_TRY(fs_malloc_list_arenas(reader, &scattered));
	FS_TRY(settle_regions(reader));
	FS_TRY(fs_malloc_find_mapped(reader));
	FS_TRY(settle_regions(reader));
	if (scattered) {
		FS_TRY(fs_malloc_find_scattered(reader, scattered));
		FS_TRY(settle_regions(reader));
	}
	return fs_malloc_mark_cached(reader);
}
