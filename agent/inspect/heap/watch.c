/* `heap stat --watch`: the heap is counted several times, which tells growth from garbage that comes and
 * goes. */
#include "agent/inspect/heap/type_filter.h"

enum {
	INTERVALS = 4
};

/* By name, as a type that can be unloaded is a new one in each reading. */
struct history {
	Fs__HeapTally *tally; /* of the latest reading */
	uint64_t first_count, first_bytes, previous_bytes;
};

static struct fs_error *add_reading(struct fs_inquiry *inquiry, struct fs_map *histories, bool is_first)
{
	struct fs_heap *heap = &inquiry->visit.heap;
	FS_TRY(fs_sift_types(&inquiry->visit));
	FS_MAP_EACH(struct history, history, histories) {
		history->previous_bytes = history->tally->bytes;
		history->tally->count = history->tally->bytes = 0;
	}
	for (uint32_t i = 0; i < heap->types.count; i++) {
		const char *name = NULL;
		if (!heap->types.items[i].count || heap->types.items[i].is_sifted_out)
			continue;
		FS_TRY(fs_heap_visit_type(&inquiry->visit, i, &name));
		struct history *history =
			fs_map_put(histories, name, strlen(name) + 1, sizeof *history, NULL);
		FS_NEED(history &&
			(history->tally || FS_MESSAGE_NEW(inquiry->arena, history->tally, heap_tally)));
		history->tally->name = name;
		history->tally->method_table = heap->types.items[i].key;
		history->tally->count += heap->types.items[i].count;
		history->tally->bytes += heap->types.items[i].bytes;
	}
	FS_MAP_EACH(struct history, history, histories) {
		Fs__HeapTally *tally = history->tally;
		history->first_count = is_first ? tally->count : history->first_count;
		history->first_bytes = is_first ? tally->bytes : history->first_bytes;
		tally->rises += !is_first && tally->bytes > history->previous_bytes;
		tally->count_change = (int64_t)(tally->count - history->first_count);
		tally->bytes_change = (int64_t)(tally->bytes - history->first_bytes);
	}
	return NULL;
}

static int by_growth(const void *a, const void *b)
{
	const Fs__HeapTally *one = *(Fs__HeapTally *const *)a, *other = *(Fs__HeapTally *const *)b;
	return FS_COMPARE(other->bytes_change, one->bytes_change)
		       ?: FS_COMPARE(other->bytes, one->bytes) ?: strcmp(one->name, other->name);
}

struct fs_error *fs_inquire_watch(struct fs_inquiry *inquiry)
{
	struct fs_heap_visit *visit = &inquiry->visit;
	struct fs_heap *heap = &visit->heap;
	Fs__HeapReport *report = inquiry->report;
	if (!visit->subject)
		return fs_error_new(FS_USAGE, "a core does not change; fix: leave out --watch");
	FS_AUTO(map) struct fs_map histories = { 0 };
	FS_TRY(fs_heap_visit_read(visit));
	FS_TRY(add_reading(inquiry, &histories, true));
	int64_t start = fs_clock_boot(), step = FS_MIN(inquiry->request->watch_ns, 7 * FS_DAY) / INTERVALS;
	bool was_partial = heap->is_partial;
	for (bool goes_on = true; goes_on && report->intervals < INTERVALS; report->intervals++) {
		FS_TRY(fs_inspection_progress(visit->inspection, report->intervals + 1, INTERVALS + 1, NULL));
		/* When it is cancelled, it counts once more. */
		goes_on = fs_inspection_wait(visit->inspection, start + step * (report->intervals + 1));
		FS_AUTO(error) struct fs_error *error = fs_heap_visit_read(visit);
		char text[FS_ERROR_TEXT_MAX];
		if (error && !report->intervals)
			return fs_take(error);
		if (error) {
			FS_TRY(fs_heap_say(heap, &heap->notes, "The watch ended early: %s.",
					   fs_error_format(error, text)));
			heap->areas.count = 0;
			break;
		}
		report->watched_ns = fs_clock_boot() - start;
		was_partial |= heap->is_partial;
		FS_TRY(add_reading(inquiry, &histories, false));
	}
	if (was_partial)
		FS_TRY(fs_heap_say(heap, &heap->notes,
				   "A reading missed some objects, so a change may be false."));
	heap->is_partial = was_partial;
	FS_TRY(fs_note_unmatched_types(inquiry));

	size_t count = 0;
	FS_NEED(FS_ARENA_NEW(inquiry->arena, report->types, fs_map_count(&histories)));
	FS_MAP_EACH(struct history, history, &histories)
		report->types[count++] = history->tally;
	qsort(report->types, count, sizeof(void *), by_growth);
	return fs_inquiry_rows(inquiry, count, FS_HEAP_ROWS_MAX, &report->n_types);
}
