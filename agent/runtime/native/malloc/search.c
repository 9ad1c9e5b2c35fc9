/*
 * malloc keeps no list of the blocks that have mappings of their own, nor of the main arena's stretches once
 * the break could not grow. The kernel joins such mappings with their neighbours, so any page may begin one.
 * What is found is checked against malloc's totals.
 */
#include <inttypes.h>

#include "agent/runtime/native/malloc/reader.h"

enum {
	/* The least alignment that makes memalign move a header. A smaller one moves it just as far. */
	ALIGNMENT_MIN = 64
};

struct search {
	struct fs_malloc *reader;
	/* Whether a region begins at the page. */
	bool (*recognise)(struct search *search, uint64_t page, struct fs_malloc_region *ret);
	bool is_thorough; /* else it looks only at the start of a mapping, and behind what it finds */
	uint64_t top;
	uint64_t count, bytes, wanted_bytes;
};

static struct fs_error *search_span(struct search *search, struct fs_span span)
{
	struct fs_malloc *reader = search->reader;
	for (uint64_t page = fs_align_up(span.start, FS_PAGE), touched_end = 0;
	     page < span.end && search->bytes != search->wanted_bytes;) {
		struct fs_malloc_region region;
		bool is_touched = true;
		FS_TRY(fs_malloc_may_go_on(reader));
		if (page >= touched_end && search->is_thorough)
			touched_end = fs_pages_run(&reader->pages, page, span.end, &is_touched);
		if (is_touched && search->recognise(search, page, &region)) {
			FS_NEED(fs_array_push(&reader->regions, region));
			search->count++;
			search->bytes += region.end - region.start;
			page = region.end;
		} else if (search->is_thorough) {
			page = is_touched ? page + FS_PAGE : touched_end;
		} else {
			break;
		}
	}
	return NULL;
}

/* From the top, as the heaps of runtimes, which are large and have nothing of malloc's, tend to lie low. */
static struct fs_error *search_mappings(struct search *search)
{
	struct fs_malloc *reader = search->reader;
	for (size_t i = reader->mappings->count; i-- && search->bytes != search->wanted_bytes;) {
		const struct fs_proc_mapping *mapping = &reader->mappings->items[i];
		const struct fs_malloc_image *image = fs_malloc_image_at(reader, mapping->start);
		struct fs_span rest = { image ? image->end : mapping->start, mapping->end }, part;
		while (mapping->writable && fs_malloc_is_anonymous(mapping) &&
		       fs_spans_next_outside(&reader->owned, &rest, &part))
			FS_TRY(search_span(search, part));
	}
	return NULL;
}

static bool read_header(const struct fs_malloc *reader, uint64_t chunk, struct fs_chunk_header *ret)
{
	return fs_memory_read(&reader->pages.memory, chunk, ret, sizeof *ret);
}

static bool is_mapped(const struct fs_chunk_header *header, uint64_t lead)
{
	uint64_t size = fs_chunk_size(header->head);
	return header->before == lead && (header->head & FS_CHUNK_FLAGS) == FS_CHUNK_MAPPED &&
	       size >= FS_CHUNK_MIN && (lead + size) % FS_PAGE == 0;
}

/* memalign leaves the first header as it was, and writes the real one further on, with nothing in between. */
static uint64_t find_lead(const struct fs_malloc *reader, uint64_t page, uint64_t size,
			  struct fs_chunk_header *ret)
{
	uint64_t words[FS_PAGE / FS_WORD], tried = 0;
	size_t blank = FS_CHUNK_HEADER / FS_WORD;
	struct fs_memory memory = reader->pages.memory;
	if (!fs_memory_read(&memory, page, words, sizeof words))
		return 0;
	memory.stack = (struct fs_region){ page, (const uint8_t *)words, sizeof words };
	while (blank < FS_COUNT(words) && !words[blank])
		blank++;
	for (uint64_t alignment = ALIGNMENT_MIN; alignment && alignment < size; alignment *= 2) {
		uint64_t lead = fs_align_up(page + FS_CHUNK_HEADER, alignment) - FS_CHUNK_HEADER - page;
		struct fs_chunk_header header;
		if (lead >= FS_PAGE && blank < FS_COUNT(words))
			break;
		if (lead != tried && fs_memory_read(&memory, page + lead, &header, sizeof header) &&
		    is_mapped(&header, lead)) {
			*ret = header;
			return lead;
		}
		tried = lead;
	}
	return 0;
}

static bool recognise_mapped(struct search *search, uint64_t page, struct fs_malloc_region *ret)
{
	const struct fs_malloc *reader = search->reader;
	const struct fs_span *around = fs_spans_find(&reader->anonymous, page);
	struct fs_chunk_header header;
	if (!around || !read_header(reader, page, &header) || !is_mapped(&header, 0))
		return false;
	uint64_t room = around->end - page;
	uint64_t chunk = page + find_lead(reader, page, FS_MIN(fs_chunk_size(header.head), room), &header);
	*ret = (struct fs_malloc_region){ page, chunk + fs_chunk_size(header.head), FS_REGION_MAPPED,
					  .first = chunk };
	return chunk < around->end && fs_chunk_size(header.head) <= around->end - chunk;
}

struct fs_error *fs_malloc_find_mapped(struct fs_malloc *reader)
{
	struct fs_malloc_parameters totals = { 0 };
	fs_memory_read(&reader->subject->memory, reader->parameters, &totals, sizeof totals);
	int32_t count = fs_malloc_counters(&totals)[FS_MAPPED_COUNT];
	size_t before = reader->regions.count;
	struct search search;
	for (int is_thorough = false; is_thorough <= true; is_thorough++) {
		reader->regions.count = before;
		search = (struct search){ reader, recognise_mapped, is_thorough,
					  .wanted_bytes = totals.mapped_bytes };
		FS_TRY(search_mappings(&search));
		if (search.bytes == totals.mapped_bytes && search.count == (uint64_t)count)
			return NULL;
	}
	return fs_malloc_fault(reader, reader->parameters,
			       "malloc counts %d mmapped blocks of %" PRIu64 " bytes in all, but %" PRIu64
			       " of %" PRIu64 " bytes were found. A header may have been overwritten.",
			       count, totals.mapped_bytes, search.count, search.bytes);
}

/* Whether the main arena's chunks lead from `first` to its top or to a fence. */
static bool recognise_stretch(struct search *search, uint64_t first, struct fs_malloc_region *ret)
{
	struct fs_malloc *reader = search->reader;
	const struct fs_span *around = fs_spans_find(&reader->anonymous, first);
	const uint64_t *words;
	for (uint64_t chunk = first; around && reader->search_steps; reader->search_steps -= chunk != first) {
		if (!fs_window_at(&reader->window, chunk, FS_CHUNK_HEADER, around->end, &words))
			return false;
		uint64_t head = words[1], size = fs_chunk_size(head);
		if (head & (FS_CHUNK_MAPPED | FS_CHUNK_NOT_MAIN) || size % FS_CHUNK_HEADER ||
		    size > around->end - chunk ||
		    (chunk == first && (words[0] || !(head & FS_CHUNK_BELOW_IN_USE))))
			return false;
		bool is_top = chunk == search->top;
		if (is_top || fs_malloc_is_fence(chunk, head)) {
			uint64_t end = fs_align_up(chunk + FS_MAX(size, FS_CHUNK_MIN), FS_PAGE);
			*ret = (struct fs_malloc_region){ first, end,	FS_REGION_MAIN,
							  first, chunk, .has_top = is_top };
			return true;
		}
		if (size < FS_CHUNK_MIN ||
		    (reader->search_steps % FS_PAGE == 0 && fs_failed(fs_malloc_may_go_on(reader))))
			return false;
		chunk += size;
	}
	return false;
}

struct fs_error *fs_malloc_find_sequel(struct fs_malloc *reader, const struct fs_malloc_region *region,
				       uint64_t from, uint64_t *ret)
{
	struct search search = { reader, .top = region->last };
	struct fs_malloc_region stretch;
	for (*ret = from; *ret <= region->last; *ret += FS_CHUNK_HEADER) {
		if (*ret % FS_PAGE == 0)
			FS_TRY(fs_malloc_may_go_on(reader));
		if (recognise_stretch(&search, *ret, &stretch) && stretch.last <= region->last)
			return NULL;
	}
	*ret = 0;
	return NULL;
}

struct fs_error *fs_malloc_find_scattered(struct fs_malloc *reader, uint64_t bytes)
{
	const struct fs_memory *memory = &reader->subject->memory;
	struct search search = { reader, recognise_stretch, true, .wanted_bytes = bytes };
	search.top =
		fs_memory_word(memory, reader->main_arena + offsetof(struct fs_arena_record, top), FS_WORD);
	uint64_t base = fs_memory_word(
		memory, reader->parameters + offsetof(struct fs_malloc_parameters, base), FS_WORD);
	struct fs_malloc_region first;
	/* Only this one need not begin at a page. */
	if (recognise_stretch(&search, fs_align_up(base, FS_CHUNK_HEADER), &first)) {
		FS_NEED(fs_array_push(&reader->regions, first) &&
			fs_spans_add(&reader->owned, first.start, first.end));
		fs_spans_seal(&reader->owned);
		search.bytes = first.end - base;
	}
	FS_TRY(search_mappings(&search));
	return search.bytes == bytes ? NULL
				     : fs_malloc_fault(reader, reader->main_arena,
						       "The main arena has %" PRIu64
						       " bytes in scattered mappings, but %" PRIu64
						       " were found. It may be corrupt.",
						       bytes, search.bytes);
}
