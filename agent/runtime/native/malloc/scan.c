/* The conservative scan: every aligned word that points into malloc's memory. */
#include "agent/runtime/native/malloc/reader.h"

/* A live process may have a guard page anywhere. What a core lacks is the rest of a mapping. */
static uint64_t skip_unreadable(struct fs_malloc *reader, uint64_t address, uint64_t end)
{
	const struct fs_proc_mapping *mapping = fs_malloc_mapping_at(reader, address);
	uint64_t next =
		mapping && reader->subject->proc < 0 ? mapping->end : fs_align_up(address + 1, FS_PAGE);
	size_t below = fs_array_count_up_to(reader->mappings, address);
	if (!mapping) /* a damaged header may claim terabytes */
		next = below < reader->mappings->count ? reader->mappings->items[below].start : end;
	next = next > address ? FS_MIN(next, end) : end;
	reader->unread_bytes += mapping && mapping->writable ? next - address : 0;
	return next;
}

struct fs_error *fs_malloc_scan(struct fs_malloc *reader, struct fs_span span, fs_pointer_fn *found,
				void *context)
{
	uint64_t end = span.end - span.end % FS_WORD;
	for (uint64_t at = fs_align_up(span.start, FS_WORD), touched_end = 0; at >= span.start && at < end;) {
		bool is_touched = true;
		const uint64_t *words;
		FS_TRY(fs_malloc_may_go_on(reader));
		if (at >= touched_end)
			touched_end = fs_pages_run(&reader->pages, at, end, &is_touched);
		if (!is_touched) {
			at = touched_end;
			continue;
		}
		size_t size = fs_window_at(&reader->window, at, FS_WORD, touched_end, &words);
		size = FS_MIN(size, end - at) / FS_WORD * FS_WORD;
		for (size_t i = 0; i < size / FS_WORD; i++)
			if (fs_spans_has(&reader->owned, words[i]))
				FS_TRY(found(reader, context, at + i * FS_WORD, words[i]));
		at = size ? at + size : skip_unreadable(reader, at, end);
	}
	return NULL;
}

static struct fs_error *add_edge(struct fs_malloc *reader, void *context, uint64_t slot, uint64_t target)
{
	const struct fs_span *block = context;
	if (target < block->start || target >= block->end)
		fs_heap_add_edge(reader->heap, target,
				 (uint32_t)FS_MIN((slot - block->start) / FS_WORD, FS_NO_FIELD));
	return NULL;
}

struct fs_error *fs_malloc_scan_block(struct fs_malloc *reader, struct fs_span block)
{
	const struct fs_window *window = &reader->window;
	if (block.start < window->start || block.end > window->start + window->size)
		return fs_malloc_scan(reader, block, add_edge, &block);
	const uint64_t *word = window->words + (block.start - window->start) / FS_WORD;
	for (uint64_t slot = block.start; slot < block.end; slot += FS_WORD, word++)
		if (fs_spans_has(&reader->owned, *word))
			FS_TRY(add_edge(reader, &block, slot, *word));
	return NULL;
}
