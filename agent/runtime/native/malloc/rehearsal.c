/*
 * How long a reading will take. The survey is run and timed as it is. The rest is done for samples that are
 * spread evenly over the memory, and scaled. The process runs meanwhile, so no fault means anything.
 */
#include "agent/runtime/native/malloc/reader.h"
#include "common/base/clock.h"

#define SAMPLE_SIZE (64 * FS_KIB)

enum {
	SAMPLES = 48,
	/* So many headers in a row are taken for real ones. */
	CHAIN_MIN = 4,
	/* For a block that is larger than a sample, and so in none. */
	NANOSECONDS_PER_READ = 3000,
};

/* The window has the sample. A cost of -1 says that the walk would not have read it. */
typedef struct fs_error *sample_fn(struct fs_malloc *reader, struct fs_span sample, int64_t *ret_cost);

/* In words; `count` if no chunk is seen to begin. *ret_last is the last chunk that begins in the sample. */
static size_t find_chain(const uint64_t *words, size_t count, size_t *ret_last)
{
	for (size_t first = 0; first + 1 < count; first += FS_CHUNK_HEADER / FS_WORD) {
		size_t at = first, length = 0;
		for (; at + 1 < count; length++) {
			uint64_t head = words[at + 1], size = fs_chunk_size(head);
			if (size < FS_CHUNK_MIN || size % FS_CHUNK_HEADER || head & FS_CHUNK_MAPPED ||
			    size > UINT32_MAX)
				break;
			*ret_last = at;
			at += size / FS_WORD;
		}
		if (length >= CHAIN_MIN)
			return first;
	}
	return count;
}

static struct fs_error *sample_words(struct fs_malloc *reader, struct fs_span sample, int64_t *ret_cost)
{
	int64_t start = fs_clock_work();
	FS_TRY(fs_malloc_scan_block(reader, sample));
	*ret_cost = fs_clock_work() - start;
	return NULL;
}

/* Each sample is read at once, as the walk would once it is under way. */
static int64_t load(struct fs_malloc *reader, struct fs_span sample)
{
	struct fs_window *window = &reader->window;
	int64_t start = fs_clock_work();
	window->start = sample.start;
	window->size = sample.end - sample.start;
	if (!fs_memory_read(window->memory, window->start, window->words, window->size))
		window->size = 0;
	return fs_clock_work() - start;
}

static struct fs_error *sample_chunks(struct fs_malloc *reader, struct fs_span sample, int64_t *ret_cost)
{
	const struct fs_malloc_region *region = fs_malloc_region_at(reader, sample.start);
	size_t count = reader->window.size / FS_WORD, last = 0,
	       first = find_chain(reader->window.words, count, &last);
	if (first == count && reader->heap->depth == FS_HEAP_GRAPH)
		return sample_words(reader, sample, ret_cost);
	if (first == count) {
		*ret_cost = -1;
		return NULL;
	}
	int64_t start = fs_clock_work();
	FS_TRY(fs_malloc_walk_some(
		reader, region,
		(struct fs_span){ sample.start + first * FS_WORD, sample.start + last * FS_WORD }));
	*ret_cost = fs_clock_work() - start;
	return NULL;
}

/* The first round only meets the types and makes room in the columns, which happens once and is not to be
 * scaled. */
static struct fs_error *estimate(struct fs_malloc *reader, const struct fs_spans *spans, sample_fn *work,
				 int64_t *sum)
{
	uint64_t total = 0, sampled = 0;
	int64_t cost = 0;
	FS_ARRAY_EACH(span, &spans->all)
		total += span->end - span->start;
	uint64_t step = FS_MAX(fs_align_up(total / SAMPLES, FS_PAGE), SAMPLE_SIZE);
	for (int round = 0; round < 2; round++) {
		uint64_t skip = 0;
		fs_heap_clear_objects(reader->heap);
		sampled = 0;
		cost = 0;
		FS_ARRAY_EACH(span, &spans->all) {
			for (; skip < span->end - span->start; skip += step) {
				struct fs_span sample = { span->start + skip,
							  FS_MIN(span->start + skip + SAMPLE_SIZE,
								 span->end) };
				int64_t reading = load(reader, sample), working = 0;
				FS_TRY(work(reader, sample, &working));
				cost += working < 0 ? NANOSECONDS_PER_READ : reading + working;
				sampled += sample.end - sample.start;
			}
			skip -= span->end - span->start;
		}
	}
	double scale = sampled ? (double)total / (double)sampled : 0;
	*sum += (int64_t)((double)cost * scale);
	if (work == sample_chunks)
		fs_heap_expect(reader->heap, scale);
	return NULL;
}

static struct fs_error *add_touched(struct fs_malloc *reader, struct fs_span span, struct fs_spans *out)
{
	for (uint64_t at = span.start & -FS_PAGE, end = 0; at < span.end; at = end) {
		bool is_touched = false;
		end = fs_pages_run(&reader->pages, at, span.end, &is_touched);
		FS_NEED(!is_touched || fs_spans_add(out, at, end - end % FS_WORD));
	}
	return NULL;
}

/* All that is scanned outside the arenas. */
static struct fs_error *list_scanned(struct fs_malloc *reader, const struct fs_spans *arenas,
				     struct fs_spans *out)
{
	FS_ARRAY_EACH(image, &reader->images)
		FS_TRY(add_touched(
			reader,
			(struct fs_span){ image->data.start, FS_MIN(image->data.end, image->filled_end) },
			out));
	FS_ARRAY_EACH(mapping, reader->mappings) {
		struct fs_span rest = { mapping->start, mapping->end }, part;
		while (fs_malloc_is_plain_memory(mapping) && fs_spans_next_outside(arenas, &rest, &part))
			FS_TRY(add_touched(reader, part, out));
	}
	fs_spans_seal(out);
	return NULL;
}

struct fs_error *fs_malloc_rehearse(void *state, int64_t *ret_duration)
{
	struct fs_malloc *reader = state;
	const struct fs_heap_sieve *sieve = &reader->heap->sieve;
	FS_AUTO(spans) struct fs_spans arenas = { 0 };
	FS_AUTO(spans) struct fs_spans scanned = { 0 };
	int64_t start = fs_clock_work(), walking = 0;
	FS_TRY(fs_malloc_survey(reader));
	FS_ARRAY_EACH(region, &reader->regions)
		FS_NEED(region->kind == FS_REGION_MAPPED ||
			fs_spans_add(&arenas, region->first, region->last));
	fs_spans_seal(&arenas);
	if (reader->heap->depth == FS_HEAP_GRAPH)
		FS_TRY(list_scanned(reader, &arenas, &scanned));
	*ret_duration = fs_clock_work() - start + (int64_t)reader->regions.count * NANOSECONDS_PER_READ;
	FS_TRY(estimate(reader, &scanned, sample_words, ret_duration));
	FS_TRY(estimate(reader, &arenas, sample_chunks, &walking));
	/* To show a block, it walks again for those that it points at. */
	*ret_duration += sieve->sought_count == 1 ? 2 * walking : walking;
	return NULL;
}
