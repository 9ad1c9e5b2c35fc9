/* From chunk to chunk. Each header is checked against its neighbour before it is believed. */
#include <inttypes.h>

#include "agent/runtime/native/malloc/reader.h"

/* Between two looks at the clock. */
#define SLICE (256 * FS_KIB)
/* After a chunk this large, reading ahead would mostly fetch what nobody asked for. */
#define LARGE_CHUNK (16 * FS_KIB)

enum outcome {
	GOING,
	AT_FENCE,
	BROKEN,
	UNREADABLE
};

struct chunk {
	uint64_t before, head, word;
};

struct walk {
	struct fs_malloc *reader;
	const struct fs_malloc_region *region;
	uint64_t at, previous; /* chunks; the second is 0 at first */
	struct chunk chunk;    /* at `at` */
	uint64_t cached_count;
	enum outcome outcome;
};

static bool read_chunk(struct walk *walk, uint64_t address, uint64_t size_below, struct chunk *ret)
{
	struct fs_malloc *reader = walk->reader;
	struct fs_window *window = &reader->window;
	uint64_t offset = address - window->start, end = walk->region->end;
	const uint64_t *words;
	if (offset < window->size && sizeof *ret <= window->size - offset) {
		memcpy(ret, window->words + offset / FS_WORD, sizeof *ret);
		return true;
	}
	size_t size = FS_MIN(sizeof *ret, end - address);
	*ret = (struct chunk){ 0 };
	if (size_below >= LARGE_CHUNK)
		return fs_memory_read(&reader->pages.memory, address, ret, size);
	/* The block below may yet be scanned. */
	uint64_t back = size_below + size <= FS_PAGE ? size_below : 0;
	if (!fs_window_at(window, address - back, back + size, end, &words))
		return false;
	memcpy(ret, window->words + (address - window->start) / FS_WORD, size);
	return true;
}

static bool is_cached(const struct fs_malloc *reader, const struct fs_malloc_region *region, uint64_t chunk)
{
	uint64_t bit = region->first_bit + (chunk - region->start) / FS_CHUNK_MIN;
	return reader->cached.items[bit / 64] >> bit % 64 & 1;
}

static bool is_tcache(const struct walk *walk)
{
	size_t count = fs_array_count_up_to(&walk->reader->tcaches, walk->at);
	return count && walk->reader->tcaches.items[count - 1] == walk->at;
}

static inline __attribute__((always_inline)) struct fs_error *add_block(struct fs_malloc *reader,
									uint64_t address, uint64_t size,
									uint64_t word)
{
	uint32_t type = 0;
	FS_TRY(fs_malloc_type(reader, word, size, &type));
	return fs_heap_add(reader->heap, address, size, type, 0)
		       ? fs_malloc_scan_block(reader, (struct fs_span){ address, address + size })
		       : NULL;
}

/* Of a chunk below the region's last. */
static enum outcome judge(const struct fs_malloc_region *region, uint64_t at, uint64_t head)
{
	uint64_t size = fs_chunk_size(head), room = region->last - at;
	if (size % FS_CHUNK_HEADER || size > room || head & FS_CHUNK_MAPPED)
		return BROKEN;
	if (region->kind == FS_REGION_PIECE && !region->has_top && size == room)
		return AT_FENCE;
	if (size >= FS_CHUNK_MIN)
		return GOING;
	return region->kind == FS_REGION_MAIN && fs_malloc_is_fence(at, head) ? AT_FENCE : BROKEN;
}

/* The header that follows a block is the first thing that its overflow destroys. */
static bool is_overwritten(const struct walk *walk, uint64_t size, const struct chunk *next)
{
	return walk->at + size < walk->region->last &&
	       judge(walk->region, walk->at + size, next->head) == BROKEN;
}

static uint64_t arena_flag(const struct fs_malloc_region *region)
{
	return region->kind == FS_REGION_PIECE ? FS_CHUNK_NOT_MAIN : 0;
}

/* Takes one chunk of any kind, unless the outcome changes. */
static struct fs_error *step(struct walk *walk)
{
	struct fs_malloc *reader = walk->reader;
	uint64_t size = fs_chunk_size(walk->chunk.head);
	struct chunk next;
	walk->outcome = judge(walk->region, walk->at, walk->chunk.head);
	if (walk->outcome != GOING)
		return NULL;
	if (!read_chunk(walk, walk->at + size, size, &next)) {
		walk->outcome = UNREADABLE;
		return NULL;
	}
	bool is_free = !(next.head & FS_CHUNK_BELOW_IN_USE) && !is_overwritten(walk, size, &next);
	if (is_free ? next.before != size
		    : (walk->chunk.head & FS_CHUNK_NOT_MAIN) != arena_flag(walk->region)) {
		walk->outcome = BROKEN;
		return NULL;
	}
	bool is_listed = is_cached(reader, walk->region, walk->at);
	walk->cached_count += is_listed;
	if (!is_listed && !is_free)
		FS_TRY(add_block(reader, walk->at + FS_CHUNK_HEADER, size - FS_WORD, walk->chunk.word));
	else if (!is_tcache(walk))
		fs_heap_add_free(reader->heap, size);
	walk->previous = walk->at;
	walk->at += size;
	walk->chunk = next;
	return NULL;
}

/* As `step`, but faster, for as long as the chunks are sound, in use, and in the window. */
static struct fs_error *run(struct walk *walk, uint64_t stop)
{
	struct fs_malloc *reader = walk->reader;
	const struct fs_malloc_region region = *walk->region;
	const uint64_t *words = reader->window.words, start = reader->window.start;
	uint64_t at = walk->at, previous = walk->previous, flag = arena_flag(&region);
	if (at < start || at + sizeof(struct chunk) > start + reader->window.size)
		return NULL;
	uint64_t limit = FS_MIN(start + reader->window.size - sizeof(struct chunk), stop);
	while (at < limit) {
		const uint64_t *chunk = words + (at - start) / FS_WORD;
		uint64_t size = fs_chunk_size(chunk[1]);
		if ((chunk[1] % FS_CHUNK_HEADER | FS_CHUNK_BELOW_IN_USE) != (flag | FS_CHUNK_BELOW_IN_USE) ||
		    size < FS_CHUNK_MIN || size >= limit - at ||
		    !(chunk[size / FS_WORD + 1] & FS_CHUNK_BELOW_IN_USE) || is_cached(reader, &region, at))
			break;
		FS_TRY(add_block(reader, at + FS_CHUNK_HEADER, size - FS_WORD, chunk[2]));
		previous = at;
		at += size;
	}
	if (at != walk->at)
		memcpy(&walk->chunk, words + (at - start) / FS_WORD, sizeof walk->chunk);
	walk->previous = previous;
	walk->at = at;
	return NULL;
}

static struct fs_error *walk_until(struct walk *walk, uint64_t stop)
{
	while (walk->at < stop && walk->outcome == GOING) {
		FS_TRY(run(walk, stop));
		FS_TRY(step(walk));
	}
	return NULL;
}

static void begin_at(struct walk *walk, uint64_t chunk)
{
	walk->at = chunk;
	walk->previous = 0;
	walk->outcome = read_chunk(walk, chunk, 0, &walk->chunk) ? GOING : UNREADABLE;
}

/* Whoever else moved the break owns what lies behind the fence. */
static struct fs_error *cross_fence(struct walk *walk)
{
	uint64_t from = fs_align_up(walk->at, FS_PAGE), sequel = 0;
	FS_TRY(fs_malloc_find_sequel(walk->reader, walk->region, from, &sequel));
	FS_NEED(fs_spans_add(&walk->reader->strays, from, sequel));
	if (sequel)
		begin_at(walk, sequel);
	else
		walk->outcome = BROKEN;
	return NULL;
}

/* The rest is left to the search for roots, so that nothing looks leaked for being held from there. */
static struct fs_error *give_up(const struct walk *walk)
{
	struct fs_malloc *reader = walk->reader;
	uint64_t rest = walk->region->end - walk->at;
	FS_NEED(fs_spans_add(&reader->strays, walk->at, walk->region->end));
	if (walk->outcome == UNREADABLE)
		return fs_malloc_fault(reader, walk->at,
				       "The %" PRIu64 " bytes of heap from 0x%" PRIx64 " cannot be read.",
				       rest, walk->at);
	FS_AUTO(buffer) struct fs_buffer suspect = { 0 };
	if (walk->previous)
		fs_buffer_printf(&suspect, " The block before it, at 0x%" PRIx64 ", may have been overrun.",
				 walk->previous + FS_CHUNK_HEADER);
	return fs_malloc_fault(reader, walk->at,
			       "The heap is corrupt: the header at 0x%" PRIx64 " has the size 0x%" PRIx64
			       ", which does not fit, so the %" PRIu64 " bytes from there are not read.%s",
			       walk->at, walk->chunk.head, rest, fs_buffer_text(&suspect));
}

/* The top ends with a page, though not with the region's last while that grows or shrinks. */
static bool is_top_sound(const struct walk *walk)
{
	uint64_t size = fs_chunk_size(walk->chunk.head);
	return size >= FS_CHUNK_MIN && (walk->at + size) % FS_PAGE == 0 &&
	       walk->chunk.head & FS_CHUNK_BELOW_IN_USE;
}

static struct fs_error *walk_arena(struct fs_malloc *reader, const struct fs_malloc_region *region)
{
	struct walk walk = { .reader = reader, .region = region };
	begin_at(&walk, region->first);
	while (walk.outcome == GOING && walk.at < region->last) {
		FS_TRY(walk_until(&walk, FS_MIN(walk.at + SLICE, region->last)));
		FS_TRY(fs_malloc_may_go_on(reader));
		if (walk.outcome == AT_FENCE && region->kind == FS_REGION_MAIN && region->has_top)
			FS_TRY(cross_fence(&walk));
	}
	if (walk.outcome > AT_FENCE || (region->has_top && !is_top_sound(&walk)))
		return give_up(&walk);
	if (region->has_top)
		fs_heap_add_free(reader->heap, region->end - region->last);
	if (walk.cached_count == region->cached_count)
		return NULL;
	return fs_malloc_fault(reader, region->start,
			       "The heap is corrupt: a list of freed blocks leads into the middle of a "
			       "block, above 0x%" PRIx64 ".",
			       region->start);
}

static struct fs_error *enter(struct fs_malloc *reader, const struct fs_malloc_region *region)
{
	static const char *const areas[] = { "main arena", "other arenas", "mmapped" };
	return fs_heap_enter(reader->heap, region->start, areas[region->kind], false);
}

struct fs_error *fs_malloc_walk(struct fs_malloc *reader, const struct fs_malloc_region *region)
{
	FS_TRY(enter(reader, region));
	if (region->kind != FS_REGION_MAPPED)
		return walk_arena(reader, region);
	uint64_t block = region->first + FS_CHUNK_HEADER;
	FS_TRY(add_block(reader, block, region->end - block,
			 fs_memory_word(&reader->pages.memory, block, FS_WORD)));
	return fs_malloc_may_go_on(reader);
}

struct fs_error *fs_malloc_walk_some(struct fs_malloc *reader, const struct fs_malloc_region *region,
				     struct fs_span span)
{
	struct walk walk = { .reader = reader, .region = region };
	FS_TRY(enter(reader, region));
	begin_at(&walk, span.start);
	return walk_until(&walk, FS_MIN(span.end, region->last));
}
