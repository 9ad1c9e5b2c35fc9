/* `heap stat` and `heap list`. */
#include "agent/inspect/heap/type_filter.h"

#define LIST_BYTES_MAX (24 * FS_MIB)

enum {
	LIST_MAX = 250000
};

static int largest_first(const void *a, const void *b)
{
	const struct fs_type_tally *one = a, *other = b;
	return FS_COMPARE(other->bytes, one->bytes) ?: FS_COMPARE(one->type, other->type);
}

struct fs_error *fs_inquiry_tallies(struct fs_inquiry *inquiry, struct fs_type_tally *tallies, size_t most,
				    Fs__HeapTally ***ret, size_t *ret_count)
{
	const struct fs_heap *heap = &inquiry->visit.heap;
	size_t count = 0;
	for (uint32_t type = 0; type < heap->types.count; type++)
		if (tallies[type].count)
			tallies[count++] =
				(struct fs_type_tally){ tallies[type].bytes, tallies[type].count, type };
	qsort(tallies, count, sizeof *tallies, largest_first);
	*ret_count = FS_MIN(count, most);
	FS_NEED(FS_ARENA_NEW(inquiry->arena, *ret, *ret_count));
	for (size_t i = 0; i < *ret_count; i++) {
		Fs__HeapTally *tally;
		FS_NEED(FS_MESSAGE_NEW(inquiry->arena, tally, heap_tally));
		FS_TRY(fs_heap_visit_type(&inquiry->visit, tallies[i].type, &tally->name));
		tally->count = tallies[i].count;
		tally->bytes = tallies[i].bytes;
		tally->method_table = heap->types.items[tallies[i].type].key;
		(*ret)[i] = tally;
	}
	return NULL;
}

struct fs_error *fs_inquire_stat(struct fs_inquiry *inquiry)
{
	struct fs_heap *heap = &inquiry->visit.heap;
	heap->depth = FS_HEAP_COUNTS;
	if (inquiry->request->watch_ns > 0)
		return fs_inquire_watch(inquiry);
	FS_TRY(fs_heap_visit_read(&inquiry->visit));
	FS_TRY(fs_sift_types(&inquiry->visit));
	FS_TRY(fs_note_unmatched_types(inquiry));
	struct fs_type_tally *tallies;
	size_t total = 0, rows = 0;
	FS_NEED(FS_ARENA_NEW(inquiry->arena, tallies, heap->types.count));
	for (size_t i = 0; i < heap->types.count; i++) {
		const struct fs_heap_type *type = &heap->types.items[i];
		if (!type->count || type->is_sifted_out)
			continue;
		tallies[i] = (struct fs_type_tally){ .bytes = type->bytes, .count = type->count };
		total++;
	}
	FS_TRY(fs_inquiry_rows(inquiry, total, FS_HEAP_ROWS_MAX, &rows));
	return fs_inquiry_tallies(inquiry, tallies, rows, &inquiry->report->types, &inquiry->report->n_types);
}

/* The largest so far, as tallies whose `type` is an object. It is cut back whenever it has doubled. */
struct selection {
	FS_ARRAY(struct fs_type_tally) kept;
	size_t wanted;
	uint64_t least;
};

static void fs_cleanup_selection(struct selection *selection)
{
	fs_array_fini(&selection->kept);
}

static void cut_back(struct selection *selection)
{
	fs_array_sort(&selection->kept, largest_first);
	if (selection->kept.count < selection->wanted)
		return;
	selection->kept.count = selection->wanted;
	selection->least = selection->kept.items[selection->wanted - 1].bytes + 1;
}

static struct fs_error *list_objects(struct fs_inquiry *inquiry, const fs_indexes *came_from)
{
	const struct fs_heap *heap = &inquiry->visit.heap;
	Fs__HeapReport *report = inquiry->report;
	FS_AUTO(selection)
	struct selection selection = { .wanted = FS_MIN(inquiry->request->limit ?: SIZE_MAX, LIST_MAX) };
	size_t total = 0;
	for (uint32_t object = 0; object < heap->objects.count; object++) {
		uint64_t size = fs_heap_size(heap, object);
		if (size < heap->sieve.min_size ||
		    heap->types.items[heap->objects.items[object].type].is_sifted_out ||
		    (came_from->count && came_from->items[object] != FS_NO_OBJECT))
			continue;
		total++;
		FS_NEED(size < selection.least ||
			fs_array_push(&selection.kept, (struct fs_type_tally){ size, 1, object }));
		if (selection.kept.count == 2 * selection.wanted)
			cut_back(&selection);
	}
	cut_back(&selection);
	FS_NEED(FS_ARENA_NEW(inquiry->arena, report->objects, selection.kept.count));
	size_t count = 0;
	for (size_t size = 0; count < selection.kept.count && size < LIST_BYTES_MAX; count++) {
		FS_TRY(fs_heap_visit_object(&inquiry->visit, selection.kept.items[count].type,
					    &report->objects[count]));
		size += protobuf_c_message_get_packed_size(&report->objects[count]->base);
	}
	return fs_inquiry_rows(inquiry, total, count, &report->n_objects);
}

struct fs_error *fs_inquire_list(struct fs_inquiry *inquiry)
{
	struct fs_heap *heap = &inquiry->visit.heap;
	heap->depth = inquiry->request->unrooted ? FS_HEAP_GRAPH : FS_HEAP_OBJECTS;
	heap->sieve.min_size = inquiry->request->min_size;
	/* The rehearsal meets the common types, whose objects then need not be kept. */
	inquiry->visit.before_pause = fs_sift_types;
	FS_TRY(fs_heap_visit_read(&inquiry->visit));
	FS_TRY(fs_sift_types(&inquiry->visit));
	FS_TRY(fs_note_unmatched_types(inquiry));
	FS_AUTO(column) fs_indexes came_from = { 0 };
	if (inquiry->request->unrooted) {
		FS_TRY(fs_graph_seal(&inquiry->graph, heap));
		FS_TRY(fs_graph_search_from_roots(&inquiry->graph, FS_NO_OBJECT, &came_from));
	}
	return list_objects(inquiry, &came_from);
}
