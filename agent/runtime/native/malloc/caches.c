/* The chunks in fast bins and in threads' caches. They are free, and only their lists say so. */
#include <inttypes.h>

#include "agent/runtime/native/malloc/reader.h"
#include "agent/runtime/native/malloc/thread_x86_64.h"

#define COPY_SIZE (16 * FS_KIB)
#define COPIES_BYTES_MAX (512 * FS_MIB)

enum {
	/* A fast bin has no limit. After so many links, it pays to keep copies of the memory around them. */
	SINGLE_READS_MAX = 8192,
	TRIAL_LINKS_MAX = 256,
	/* From the variable for a thread's arena to that for its cache. */
	NEIGHBOURS = 4,
};

/* A cache is a count for each bin, and then the first block of each. */
static const struct tcache_layout {
	size_t bins, count_size;
} tcache_layouts[] = {
	{ FS_TCACHE_BINS, 1 },	   /* up to 2.29 */
	{ FS_TCACHE_BINS, 2 },	   /* up to 2.41 */
	{ FS_TCACHE_BINS_MAX, 2 }, /* 2.42 */
};

struct marking {
	struct fs_malloc *reader;
	enum fs_linking linking;
	uint64_t bytes, reads;
	fs_words copies,
		copied; /* each copy has a place that follows from its address, which the second has */
};

struct list {
	const char *name;
	uint64_t first;
	uint64_t skew; /* from a chunk to where the links point */
	uint64_t size; /* of its chunks; 0 for any */
};

static void fs_cleanup_marking(struct marking *marking)
{
	fs_column_fini(&marking->copies);
	fs_column_fini(&marking->copied);
}

static void make_copies(struct marking *marking)
{
	struct fs_allowance *allowance = &marking->reader->heap->allowance;
	size_t spare = FS_MIN((allowance->limit - allowance->used) / 2, COPIES_BYTES_MAX);
	size_t count = FS_MIN(marking->bytes, spare) / COPY_SIZE + 2;
	if (!fs_column_make(&marking->copies, allowance, count * COPY_SIZE / FS_WORD) ||
	    !fs_column_make(&marking->copied, allowance, count))
		fs_cleanup_marking(marking);
}

/* 0 if it cannot be read. */
static uint64_t read_word(struct marking *marking, const struct fs_malloc_region *region, uint64_t address)
{
	const struct fs_malloc *reader = marking->reader;
	if (++marking->reads == SINGLE_READS_MAX)
		make_copies(marking);
	if (!marking->copied.count)
		return fs_memory_word(&reader->subject->memory, address, FS_WORD);
	uint64_t offset = (address - region->start) % COPY_SIZE, start = address - offset;
	size_t place = (region->first_bit * FS_CHUNK_MIN + (start - region->start)) / COPY_SIZE %
		       marking->copied.count;
	uint64_t *copy = marking->copies.items + place * (COPY_SIZE / FS_WORD);
	if (marking->copied.items[place] != start) {
		bool is_read = fs_memory_read(&reader->pages.memory, start, copy,
					      FS_MIN(COPY_SIZE, region->end - start));
		marking->copied.items[place] = is_read ? start : 0;
	}
	return marking->copied.items[place] ? copy[offset / FS_WORD] : 0;
}

/* NULL unless a chunk of that size, or with 0 of any, can be there. */
static struct fs_malloc_region *check_chunk(struct marking *marking, uint64_t chunk, uint64_t size)
{
	struct fs_malloc_region *region = fs_malloc_region_at(marking->reader, chunk);
	if (!region || chunk % FS_CHUNK_HEADER || chunk < region->first ||
	    chunk + FS_CHUNK_MIN > region->last)
		return NULL;
	return !size || fs_chunk_size(read_word(marking, region, chunk + FS_WORD)) == size ? region : NULL;
}

static uint64_t read_link(struct marking *marking, const struct fs_malloc_region *region, uint64_t chunk,
			  enum fs_linking linking)
{
	uint64_t slot = chunk + FS_CHUNK_HEADER;
	return read_word(marking, region, slot) ^ (linking == FS_LINKING_PLAIN ? 0 : slot / FS_PAGE);
}

/* False if it was marked already. */
static bool mark(struct fs_malloc *reader, struct fs_malloc_region *region, uint64_t chunk)
{
	uint64_t bit = region->first_bit + (chunk - region->start) / FS_CHUNK_MIN, mask = UINT64_C(1)
											  << bit % 64;
	uint64_t *word = &reader->cached.items[bit / 64];
	if (*word & mask)
		return false;
	*word |= mask;
	region->cached_count++;
	return true;
}

/* Each list is tried until one proves that links are safe. None proves them plain: zeros would. */
static enum fs_linking find_linking(struct marking *marking, const struct list *list)
{
	uint64_t link = list->first;
	for (size_t i = 0; !marking->linking && link && i < TRIAL_LINKS_MAX; i++) {
		const struct fs_malloc_region *region = check_chunk(marking, link - list->skew, list->size);
		if (!region)
			return FS_LINKING_PLAIN;
		link = read_link(marking, region, link - list->skew, FS_LINKING_SAFE);
	}
	if (!marking->linking && list->first)
		marking->linking = FS_LINKING_SAFE;
	return marking->linking;
}

static struct fs_error *mark_list(struct marking *marking, const struct list *list)
{
	struct fs_malloc *reader = marking->reader;
	enum fs_linking linking = find_linking(marking, list);
	for (uint64_t link = list->first, holder = link, count = 1; link; count++) {
		uint64_t chunk = link - list->skew;
		struct fs_malloc_region *region = check_chunk(marking, chunk, list->size);
		if (!region || !mark(reader, region, chunk))
			return fs_malloc_fault(
				reader, holder,
				"The heap is corrupt: a list of freed blocks in %s %s at 0x%" PRIx64
				", as after %s. The rest of that list counts as in use.",
				list->name, region ? "loops" : "breaks off", holder,
				region ? "a double free" : "a write to freed memory");
		if (count % FS_PAGE == 0)
			FS_TRY(fs_malloc_may_go_on(reader));
		holder = chunk + FS_CHUNK_HEADER;
		link = read_link(marking, region, chunk, linking);
	}
	return NULL;
}

static uint64_t bin_size(size_t bin)
{
	return FS_CHUNK_MIN + bin * FS_CHUNK_HEADER;
}

static struct fs_error *try_tcache(struct marking *marking, uint64_t block, bool *ret_found)
{
	struct fs_malloc *reader = marking->reader;
	uint64_t chunk = block - FS_CHUNK_HEADER, firsts[FS_TCACHE_BINS_MAX];
	for (size_t i = 0; i < FS_COUNT(tcache_layouts) && !*ret_found; i++) {
		size_t bins = tcache_layouts[i].bins, counts = bins * tcache_layouts[i].count_size;
		uint64_t size = fs_align_up(counts + bins * FS_WORD + FS_WORD, FS_CHUNK_HEADER);
		/* A chunk that would leave too little over is given whole. */
		struct fs_malloc_region *region =
			check_chunk(marking, chunk, size)
				?: check_chunk(marking, chunk, size + FS_CHUNK_HEADER);
		*ret_found =
			region &&
			fs_memory_read(&reader->subject->memory, block + counts, firsts, bins * FS_WORD) &&
			mark(reader, region, chunk);
		FS_NEED(!*ret_found || fs_array_push(&reader->tcaches, chunk));
		for (size_t bin = 0; *ret_found && bin < bins; bin++)
			FS_TRY(mark_list(marking,
					 &(struct list){ "a thread's cache", firsts[bin], FS_CHUNK_HEADER,
							 bin < FS_TCACHE_BINS ? bin_size(bin) : 0 }));
	}
	return NULL;
}

static bool is_arena(const struct fs_malloc *reader, uint64_t address)
{
	const struct fs_malloc_region *region = fs_malloc_region_at(reader, address);
	return address == reader->main_arena ||
	       (region && region->kind == FS_REGION_PIECE && address < region->first);
}

/* Its variable has no symbol. It lies beside that for the thread's arena, whose value is unmistakable. */
static struct fs_error *mark_tcache(struct marking *marking, const struct fs_heap_thread *thread)
{
	struct fs_malloc *reader = marking->reader;
	uint64_t end = fs_thread_pointer(thread->registers);
	struct fs_span storage = fs_malloc_thread_storage(reader, thread);
	bool is_found = false;
	for (uint64_t slot = storage.start; slot && slot < end && !is_found; slot += FS_WORD) {
		const uint64_t *word;
		uint64_t around[2 * NEIGHBOURS + 1];
		if (!fs_window_at(&reader->window, slot, FS_WORD, end, &word))
			break;
		if (!is_arena(reader, *word) ||
		    !fs_memory_read(&reader->subject->memory, slot - NEIGHBOURS * FS_WORD, around,
				    sizeof around))
			continue;
		for (size_t step = 1; step <= NEIGHBOURS; step++) {
			FS_TRY(try_tcache(marking, around[NEIGHBOURS - step], &is_found));
			FS_TRY(try_tcache(marking, around[NEIGHBOURS + step], &is_found));
		}
	}
	return fs_malloc_may_go_on(reader);
}

struct fs_error *fs_malloc_mark_cached(struct fs_malloc *reader)
{
	struct fs_heap *heap = reader->heap;
	FS_AUTO(marking) struct marking marking = { .reader = reader, .linking = reader->linking };
	FS_ARRAY_EACH(region, &reader->regions) {
		region->first_bit = marking.bytes / FS_CHUNK_MIN;
		marking.bytes += region->kind == FS_REGION_MAPPED
					 ? 0
					 : fs_align_up(region->end - region->start, COPY_SIZE);
	}
	reader->tcaches.count = 0;
	fs_column_fini(&reader->cached);
	FS_AFFORD(&heap->allowance,
		  fs_column_make(&reader->cached, &heap->allowance, marking.bytes / FS_CHUNK_MIN / 64));
	for (size_t i = 0; i < reader->subject->thread_count; i++) {
		const struct fs_heap_thread *thread = &reader->subject->threads[i];
		FS_TRY(thread->registers ? mark_tcache(&marking, thread)
					 : fs_heap_say(heap, &heap->notes,
						       "Thread %d would not stop, so the freed blocks in its "
						       "cache count as in use.",
						       thread->tid));
	}
	fs_array_sort(&reader->tcaches, fs_compare_leading_u64);
	FS_ARRAY_EACH(arena, &reader->arenas)
		for (size_t bin = 0; bin < FS_FAST_BINS; bin++)
			FS_TRY(mark_list(&marking, &(struct list){ "a fast bin", arena->fast_bins[bin], 0,
								   bin_size(bin) }));
	return NULL;
}
