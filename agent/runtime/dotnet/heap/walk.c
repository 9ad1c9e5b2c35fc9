/* From object to object through each segment. Every step is upwards and within its segment, so a walk ends.
 */
#include <inttypes.h>

#include "agent/heap/batch.h"
#include "agent/runtime/dotnet/heap/reader.h"

#define ADDRESS_END (UINT64_C(1) << 47)
#define SAMPLE_SIZE (256 * FS_KIB)
/* The DAC's share of a pause. */
#define SURVEY_TIME (3 * FS_MILLISECOND)
#define ROOTS_TIME (20 * FS_MILLISECOND)

enum {
	SAMPLES = 32,
	MARKED_WORDS = 7,
	STEPS_PER_CHECK = 64,
	LONG_SCAN = 1 << 14, /* words */
	/* A thread may be stopped while it clears a large object, or refills its room. That passes; damage
	 * stays. */
	BAD_MOMENTS_MAX = 30,
	BAD_WALKS_MAX = 2,
};

static const char *const area_names[] = { "generation 0", "generation 1", "generation 2",
					  "large",	  "pinned",	  "frozen" };

static bool compacts(const struct fs_dac_segment *segment)
{
	return segment->area <= FS_DAC_GENERATION_2;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
	return (hash ^ hash >> 32 ^ word) * UINT64_C(0x9e3779b97f4a7c15) + 1;
}

static uint16_t mark_of(const uint64_t *words, uint64_t size)
{
	uint64_t hash = 0;
	for (size_t i = 1; i <= FS_MIN(size / WORD - 2, MARKED_WORDS); i++)
		hash = mix(hash, words[i]);
	return (uint16_t)(hash >> 48);
}

static size_t marked_size(uint64_t size)
{
	return FS_MIN(size / WORD - 1, MARKED_WORDS + 1) * WORD;
}

void fs_walk_mark(struct reader *reader, struct fs_heap_value *value)
{
	uint64_t words[MARKED_WORDS + 1];
	const struct fs_dac_segment *segment = segment_at(reader, value->object);
	if (!segment || !compacts(segment) ||
	    !fs_memory_read(&reader->memory, value->object, words, marked_size(value->object_bytes)))
		return;
	value->object_mark = mark_of(words, value->object_bytes) + 1U;
	value->object_arrangement = reader->heap->areas.items[segment->area].arrangement;
}

/* Only a collection moves the end of an older segment. The DAC's own count of compactions crashes it under
 * the server's collector. */
static uint32_t arrangement_of(const struct reader *reader, uint64_t area)
{
	uint64_t hash = 0;
	FS_ARRAY_EACH(segment, &reader->segments)
		if (compacts(segment) && segment->area >= FS_MAX(area, FS_DAC_GENERATION_1))
			hash = mix(mix(hash, segment->start + segment->area), segment->end);
	return (uint32_t)(hash >> 32);
}

/* One segment's walk. */
struct walk {
	struct reader *reader;
	uint64_t at, end;
	uint64_t object, size; /* the present one */
};

static bool scan(struct walk *walk, uint64_t offset, uint64_t size)
{
	struct reader *reader = walk->reader;
	if (offset % WORD || offset > walk->size || size > walk->size - offset)
		return false;
	for (uint64_t end = offset + size; offset + WORD <= end;) {
		const uint64_t *words;
		size_t count = fs_window_at(&reader->window, walk->object + offset, WORD, walk->end, &words);
		count = FS_MIN(count, end - offset) / WORD;
		if (!count || reader->heap->is_full ||
		    (count > LONG_SCAN && fs_clock_boot() > reader->subject->deadline))
			return false;
		for (size_t i = 0; i < count; i++)
			if (words[i])
				fs_heap_add_edge(reader->heap, words[i], (uint32_t)(offset / WORD + i));
		offset += count * WORD;
	}
	return true;
}

static bool add_references(struct walk *walk, const struct shape *shape)
{
	const struct series *end = shape->series + shape->series_count;
	if (!shape->repeats) {
		for (const struct series *series = shape->series; series < end; series++)
			if (!scan(walk, series->offset, walk->size + (uint64_t)series->size))
				return false;
		return true;
	}
	for (uint64_t first = shape->first_reference; first < walk->size - WORD; first += shape->element_size)
		for (const struct series *series = shape->series; series < end; series++)
			if (!scan(walk, first + series->offset, (uint64_t)series->size))
				return false;
	return true;
}

/* False if no object is there. */
static bool step(struct walk *walk, bool counts, bool marks)
{
	struct reader *reader = walk->reader;
	const uint64_t *words;
	if (!fs_window_at(&reader->window, walk->at, 2 * (size_t)WORD, walk->end, &words))
		return false;
	const struct shape *shape = shape_of(reader, words[0]);
	uint64_t size = shape ? size_of(shape, words) : 0, room = (size + WORD - 1) & ~(uint64_t)(WORD - 1);
	if (!shape || room > walk->end - walk->at ||
	    (marks && !fs_window_at(&reader->window, walk->at, marked_size(size), walk->end, &words)))
		return false;
	walk->object = walk->at;
	walk->size = size;
	if (counts && shape->is_free) {
		fs_heap_add_free(reader->heap, size);
	} else if (counts &&
		   fs_heap_add(reader->heap, walk->at, size, shape->type, marks ? mark_of(words, size) : 0)) {
		if (shape->loader)
			fs_heap_add_edge(reader->heap, shape->loader, FS_NO_FIELD);
		if (shape->has_references && !add_references(walk, shape))
			return false;
	}
	walk->at += room;
	return true;
}

static inline void add_plain_references(struct fs_heap_batch *batch, const struct shape *shape,
					const uint64_t *words, uint64_t size)
{
	/* Never the same word twice, so that the batch has room. */
	uint64_t word = 0;
	for (const struct series *series = shape->series; series < shape->series + shape->series_count;
	     series++) {
		uint64_t end = FS_MIN(series->offset + size + (uint64_t)series->size, size) / WORD;
		for (word = FS_MAX(word, series->offset / WORD); word < end; word++)
			if (words[word])
				fs_heap_batch_add_edge(batch, words[word], (uint32_t)word);
	}
}

/* As many steps, for ordinary objects that lie wholly in the window. Nearly all of a pause is spent here. */
static void run(struct walk *walk, uint64_t stop, bool marks)
{
	struct reader *reader = walk->reader;
	struct fs_heap *heap = reader->heap;
	const uint64_t *words;
	size_t left = fs_window_at(&reader->window, walk->at, WORD, walk->end, &words);
	left = FS_MIN(left, walk->end - walk->at);
	const struct shape *shape = NULL;
	uint64_t at = walk->at, first_word = 0;
	bool has_edges = heap->depth == FS_HEAP_GRAPH;
	struct fs_heap_batch batch =
		has_edges ? fs_heap_batch_begin(heap, left) : (struct fs_heap_batch){ .end = stop };
	stop = FS_MIN(stop, batch.end);
	while (at < stop && left >= PLAIN_ARRAY_SIZE) {
		if (words[0] != first_word || !shape) {
			shape = shape_of(reader, first_word = words[0]);
			if (!shape || shape->is_free || shape->repeats || shape->is_collectible)
				break;
		}
		/* A branch, so that the next object's address waits for no load. */
		uint64_t size = shape->base_size;
		if (__builtin_expect(shape->element_size, 0))
			size = size_of(shape, words);
		size_t count = (size + WORD - 1) / WORD;
		if (count * WORD > left)
			break;
		uint16_t mark = marks ? mark_of(words, size) : 0;
		if (has_edges) {
			fs_heap_batch_add(heap, &batch,
					  (struct fs_heap_object){ at, mark, shape->type, (uint32_t)size });
			add_plain_references(&batch, shape, words, size);
		} else {
			fs_heap_add(heap, at, size, shape->type, mark);
		}
		at += count * WORD;
		left -= count * WORD;
		words += count;
	}
	if (has_edges)
		fs_heap_batch_end(heap, batch);
	walk->at = at;
}

/* False if no object is there. */
static bool advance(struct walk *walk, uint64_t stop, bool counts, bool marks)
{
	if (counts)
		run(walk, stop, marks);
	return walk->at >= stop || step(walk, counts, marks);
}

/* A thread that was stopped between taking room and writing the object's type has left zeros before its hole.
 */
static bool is_unborn(struct walk *walk, uint64_t hole)
{
	for (uint64_t at = walk->at; at < hole; at += WORD) {
		const uint64_t *word;
		if (!fs_window_at(&walk->reader->window, at, WORD, walk->end, &word) ||
		    (*word && at != walk->at + WORD))
			return false;
	}
	return true;
}

/* Returns how far it got, which is beyond `goal` unless the heap is damaged, full or out of time. */
static uint64_t walk_segment(struct reader *reader, const struct fs_dac_segment *segment, uint64_t goal,
			     bool counts)
{
	struct walk walk = { reader, segment->start, .end = segment->end };
	bool marks = counts && compacts(segment) && reader->heap->depth > FS_HEAP_COUNTS;
	size_t next = fs_array_count_up_to(&reader->holes, segment->start - 1);
	for (unsigned steps = 1; walk.at < goal; steps++) {
		const struct fs_dac_segment *hole =
			next < reader->holes.count ? &reader->holes.items[next] : NULL;
		uint64_t stop = hole ? FS_MIN(hole->start, goal) : goal;
		while (walk.at < stop && steps % STEPS_PER_CHECK && advance(&walk, stop, counts, marks))
			steps++;
		if (reader->heap->is_full || fs_clock_boot() > reader->subject->deadline)
			break;
		if (steps % STEPS_PER_CHECK == 0 || walk.at >= goal)
			continue;
		if (!hole || hole->start > walk.end || !is_unborn(&walk, hole->start))
			break;
		walk.at = FS_MAX(walk.at, walk.at <= hole->start ? hole->end : 0);
		next++;
	}
	return walk.at;
}

static bool is_sound(const struct fs_dac_segment *segment)
{
	return segment->start && segment->start <= segment->end && segment->end < ADDRESS_END &&
	       (segment->start | segment->end) % WORD == 0 && segment->area <= FS_DAC_HOLE;
}

/* *ret_is_whole: no segment is missing. */
static struct fs_error *survey(struct reader *reader, bool *ret_is_whole)
{
	struct fs_dac *dac = &reader->dac;
	reader->window.size = reader->holes.count = reader->segments.count = 0;
	fs_shapes_forget_collectible(reader);
	FS_TRY(fs_dac_ask(dac, &(struct fs_dac_request){ .verb = FS_DAC_BEGIN }));
	if (!fs_dac_take_one(dac, &reader->globals, sizeof reader->globals))
		return fs_error_remedy(
			fs_error_new(FS_UNSUPPORTED, "the runtime's records of its heap cannot be read"),
			"wait until it has started; a core must have all of the process's memory");
	if (!reader->globals.is_walkable && reader->subject->may_retry)
		return fs_error_new(FS_UNAVAILABLE, "a garbage collection is under way");
	FS_TRY(fs_dac_ask(dac, &(struct fs_dac_request){ .verb = FS_DAC_SEGMENTS }));
	FS_NEED(fs_dac_take(dac, &reader->segments));
	fs_array_sort(&reader->segments, fs_compare_leading_u64);
	*ret_is_whole = !dac->has_failed;
	size_t kept = 0;
	FS_ARRAY_EACH(segment, &reader->segments) {
		if (is_sound(segment) && segment->area == FS_DAC_HOLE)
			FS_NEED(fs_array_push(&reader->holes, *segment));
		else if (is_sound(segment) && segment->start == segment->end)
			continue;
		else if (is_sound(segment) &&
			 (!kept || reader->segments.items[kept - 1].end <= segment->start))
			reader->segments.items[kept++] = *segment;
		else
			*ret_is_whole = false;
	}
	reader->segments.count = kept;
	return NULL;
}

static bool is_in_class(const struct reader *reader, const struct fs_dac_segment *segment, bool is_small)
{
	return compacts(segment) == is_small && fs_heap_wants(reader->heap, segment->start, segment->end);
}

/* Small and large objects apart, as a byte of them costs so differently. It is timed when types are known. */
static struct fs_error *estimate(struct reader *reader, bool is_small, int64_t *duration)
{
	uint64_t total = 0, sampled = 0;
	int64_t spent = 0;
	FS_ARRAY_EACH(segment, &reader->segments)
		total += is_in_class(reader, segment, is_small) ? segment->end - segment->start : 0;
	for (int round = 0; round < 2; round++) {
		uint64_t passed = 0, due = 0;
		int64_t start = fs_clock_work();
		sampled = 0;
		fs_heap_clear(reader->heap);
		FS_ARRAY_EACH(segment, &reader->segments) {
			if (!is_in_class(reader, segment, is_small) ||
			    (passed += segment->end - segment->start) <= due)
				continue;
			due = passed + total / SAMPLES;
			FS_TRY(fs_heap_enter(reader->heap, segment->start, area_names[segment->area],
					     is_small));
			sampled += walk_segment(reader, segment,
						FS_MIN(segment->end, segment->start + SAMPLE_SIZE), true) -
				   segment->start;
		}
		spent = fs_clock_work() - start;
	}
	double scale = sampled ? (double)total / (double)sampled : 0;
	*duration += (int64_t)((double)spent * scale);
	fs_heap_expect(reader->heap, scale);
	return NULL;
}

struct fs_error *fs_walk_rehearse(void *state, int64_t *ret_duration)
{
	struct reader *reader = state;
	bool is_whole = false, has_roots = reader->heap->depth == FS_HEAP_GRAPH;
	reader->bad_moments = reader->bad_walks = 0;
	if (reader->subject->proc < 0)
		return NULL;
	*ret_duration = SURVEY_TIME + has_roots * ROOTS_TIME;
	/* The DAC may trip over a process that runs. What matters is that it is loaded. */
	FS_AUTO(error) struct fs_error *error = survey(reader, &is_whole);
	if (error && error->code == FS_UNSUPPORTED)
		return fs_take(error);
	FS_TRY(estimate(reader, false, ret_duration));
	FS_TRY(estimate(reader, true, ret_duration));
	FS_AUTO(array) fs_heap_awaits awaits = { 0 };
	if (reader->heap->sieve.trait & FS_TRAIT_TASK) /* for the fields and names that it leaves known */
		FS_TRY(fs_awaits_read(reader, &awaits));
	if (has_roots || !reader->dac.helper.pid)
		fs_reader_try(reader, &(struct fs_dac_request){ .verb = has_roots ? FS_DAC_FIND_STATICS
										  : FS_DAC_BEGIN });
	return NULL;
}

struct fs_error *fs_walk_check_moment(void *state)
{
	struct reader *reader = state;
	struct fs_heap *heap = reader->heap;
	bool is_whole = false;
	FS_TRY(survey(reader, &is_whole));
	bool may_retry = reader->subject->may_retry && reader->bad_moments < BAD_MOMENTS_MAX,
	     is_bad = !is_whole;
	FS_ARRAY_EACH(segment, &reader->segments)
		if (may_retry && segment->area == FS_DAC_LARGE &&
		    fs_heap_wants(heap, segment->start, segment->end))
			is_bad |= walk_segment(reader, segment, segment->end, false) < segment->end;
	reader->bad_moments += is_bad;
	if (is_bad && may_retry)
		return fs_error_new(FS_UNAVAILABLE, "the heap is being changed");
	heap->is_partial = !is_whole || !reader->globals.is_walkable;
	if (!is_whole)
		FS_TRY(fs_heap_say(heap, &heap->notes,
				   "The collector's list of its segments is damaged, or was being changed."));
	return reader->globals.is_walkable ? NULL
					   : fs_heap_say(heap, &heap->notes,
							 "The process was inside a garbage collection, so "
							 "objects may be missing, and "
							 "references and values wrong.");
}

struct fs_error *fs_walk_heap(struct reader *reader)
{
	struct fs_heap *heap = reader->heap;
	uint64_t skipped = 0, first_fault = 0;
	for (size_t area = 0; heap->depth != FS_HEAP_NOTHING && area < FS_COUNT(area_names); area++) {
		FS_TRY(fs_heap_enter(heap, 0, area_names[area], area <= FS_DAC_GENERATION_2));
		heap->area->arrangement = arrangement_of(reader, area);
	}
	FS_ARRAY_EACH(segment, &reader->segments) {
		if (!fs_heap_wants(heap, segment->start, segment->end))
			continue;
		FS_TRY(fs_heap_enter(heap, segment->start, area_names[segment->area], compacts(segment)));
		uint64_t reached = walk_segment(reader, segment, segment->end, true);
		FS_TRY(fs_reader_check_time(reader));
		if (heap->is_full)
			return NULL;
		if (reached >= segment->end)
			continue;
		if (reader->subject->may_retry && reader->bad_walks++ < BAD_WALKS_MAX)
			return fs_error_new(FS_UNAVAILABLE, "the heap is being changed");
		skipped += segment->end - reached;
		first_fault = first_fault ?: reached;
	}
	if (!skipped)
		return NULL;
	heap->is_partial = true;
	return fs_heap_say(heap, &heap->notes,
			   "The heap is corrupt or unreadable at 0x%" PRIx64
			   ", where no object begins. The rest of each "
			   "such segment, %" PRIu64 " bytes in all, is left out.",
			   first_fault, skipped);
}
