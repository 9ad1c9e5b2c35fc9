#include "agent/heap/graph.h"

/* Objects further apart than this get separate indexes. */
#define GAP_MAX (64 * FS_MIB)

enum {
	OBJECTS_PER_BUCKET = 4
};

/* A run of objects. Its bucket N is the first object that ends beyond start + (N << shift). */
struct run {
	uint64_t start, end;
	size_t first_bucket;
	unsigned shift;
};

struct index {
	FS_ARRAY(struct run) runs;
	fs_indexes buckets;
};

static void fs_cleanup_index(struct index *index)
{
	fs_array_fini(&index->runs);
	fs_column_fini(&index->buckets);
}

static uint64_t end_of(const struct fs_heap *heap, size_t object)
{
	return heap->objects.items[object].address + fs_heap_size(heap, (uint32_t)object);
}

static bool add_run(struct index *index, struct fs_heap *heap, size_t first, size_t last)
{
	struct run run = { heap->objects.items[first].address, end_of(heap, last), index->buckets.count, 0 };
	while ((run.end - run.start) >> run.shift > (last - first) / OBJECTS_PER_BUCKET)
		run.shift++;
	size_t buckets = ((run.end - run.start) >> run.shift) + 2;
	if (!fs_column_reserve(&index->buckets, &heap->allowance, index->buckets.count + buckets))
		return false;
	for (size_t bucket = 0, object = first; bucket < buckets; bucket++) {
		while (object < last && end_of(heap, object) <= run.start + (bucket << run.shift))
			object++;
		index->buckets.items[index->buckets.count++] = (uint32_t)object;
	}
	return fs_array_push(&index->runs, run);
}

static bool build_index(struct index *index, struct fs_heap *heap)
{
	for (size_t first = 0, at = 0; at < heap->objects.count; at++) {
		if (at + 1 < heap->objects.count &&
		    heap->objects.items[at + 1].address - end_of(heap, at) < GAP_MAX)
			continue;
		if (!add_run(index, heap, first, at))
			return false;
		first = at + 1;
	}
	return true;
}

static uint32_t look_up(const struct index *index, const struct fs_heap *heap, uint64_t address)
{
	size_t count = fs_array_count_up_to(&index->runs, address);
	const struct run *run = count ? &index->runs.items[count - 1] : NULL;
	if (!run || address >= run->end)
		return FS_NO_OBJECT;
	const uint32_t *bucket =
		&index->buckets.items[run->first_bucket + ((address - run->start) >> run->shift)];
	return fs_heap_search(heap, address, bucket[0], (size_t)bucket[1] + 1);
}

static int by_rank(const void *a, const void *b)
{
	const struct fs_heap_root *one = a, *other = b;
	return FS_COMPARE(one->is_guess, other->is_guess)
		       ?: FS_COMPARE(one->rank, other->rank)
		       ?: FS_COMPARE(one->thread, other->thread)
		       ?: FS_COMPARE(one->order, other->order)
		       ?: FS_COMPARE(one->sp, other->sp)
		       ?: FS_COMPARE(other->slot, one->slot); /* compilers put variables above their temporaries */
}

/* A link comes before the fields, which are in order. */
static void drop_edge_at(const struct fs_heap *heap, uint32_t *ends, uint32_t holder, uint64_t slot)
{
	uint32_t word = (uint32_t)((slot - heap->objects.items[holder].address) / sizeof slot);
	size_t low = heap->first_edges.items[holder], end = heap->first_edges.items[holder + 1];
	for (size_t high = end; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (heap->offsets.items[middle] == FS_NO_FIELD || heap->offsets.items[middle] < word)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < end && heap->offsets.items[low] == word)
		ends[low] = FS_NO_OBJECT;
}

struct fs_error *fs_graph_seal(struct fs_graph *graph, struct fs_heap *heap)
{
	FS_AUTO(index) struct index index = { 0 };
	size_t edge_count = heap->targets.count;
	FS_AFFORD(&heap->allowance,
		  edge_count < FS_NO_OBJECT && build_index(&index, heap) &&
			  fs_column_reserve(&heap->targets, &heap->allowance, (size_t)1) &&
			  fs_column_push(&heap->first_edges, &heap->allowance, (uint32_t)edge_count));
	/* In place: an object's number is half as wide as its address. */
	for (size_t i = 0, next = 0; i < edge_count; i++) {
		/* Objects that were made in turn are often referred to in turn. */
		uint64_t target = heap->targets.items[i];
		bool is_next = next < heap->objects.count && heap->objects.items[next].address == target;
		uint32_t end = is_next ? (uint32_t)next : look_up(&index, heap, target);
		next = (size_t)end + 1;
		memcpy((char *)heap->targets.items + i * sizeof end, &end, sizeof end);
	}
	fs_column_resize(&heap->targets, &heap->allowance, edge_count * sizeof(uint32_t), false);
	uint32_t *ends = (uint32_t *)heap->targets.items;
	*graph = (struct fs_graph){ heap, (uint32_t)heap->objects.count,
				    .forward = { heap->first_edges.items, ends } };

	size_t kept = 0;
	FS_ARRAY_EACH(root, &heap->roots) {
		root->object = look_up(&index, heap, root->target);
		if (root->object == FS_NO_OBJECT)
			continue;
		uint32_t holder = root->is_guess ? FS_NO_OBJECT : look_up(&index, heap, root->slot);
		if (holder != FS_NO_OBJECT)
			drop_edge_at(heap, ends, holder, root->slot);
		heap->roots.items[kept++] = *root;
	}
	heap->roots.count = kept;
	fs_array_sort(&heap->roots, by_rank);
	return NULL;
}

struct fs_error *fs_graph_reverse(struct fs_graph *graph)
{
	if (graph->backward.first)
		return NULL;
	struct fs_allowance *allowance = &graph->heap->allowance;
	const struct fs_edges *forward = &graph->forward;
	size_t edge_count = forward->first[graph->count];
	FS_AFFORD(allowance, fs_column_make(&graph->backward_first, allowance, (size_t)graph->count + 1) &&
				     fs_column_make(&graph->backward_ends, allowance, edge_count));
	uint32_t *first = graph->backward_first.items;
	for (size_t i = 0; i < edge_count; i++)
		if (forward->ends[i] != FS_NO_OBJECT)
			first[forward->ends[i]]++;
	for (uint32_t object = 1; object <= graph->count; object++)
		first[object] += first[object - 1];
	for (uint32_t object = graph->count; object--;)
		for (size_t i = forward->first[object]; i < forward->first[object + 1]; i++)
			if (forward->ends[i] != FS_NO_OBJECT)
				graph->backward_ends.items[--first[forward->ends[i]]] = object;
	graph->backward = (struct fs_edges){ first, graph->backward_ends.items };
	return NULL;
}

void fs_graph_fini(struct fs_graph *graph)
{
	fs_column_fini(&graph->backward_first);
	fs_column_fini(&graph->backward_ends);
	*graph = (struct fs_graph){ 0 };
}

struct search {
	const struct fs_edges *edges;
	uint32_t *came_from;
	fs_indexes queue;
	size_t next, end;
};

static void fs_cleanup_search(struct search *search)
{
	fs_column_fini(&search->queue);
}

static bool begin(struct search *search, const struct fs_graph *graph, fs_indexes *out)
{
	struct fs_allowance *allowance = &graph->heap->allowance;
	if (!fs_column_make(out, allowance, (size_t)graph->count) ||
	    !fs_column_make(&search->queue, allowance, (size_t)graph->count))
		return false;
	search->came_from = memset(out->items, 0xff, graph->count * sizeof *out->items);
	return true;
}

static void reach(struct search *search, uint32_t object, uint32_t from)
{
	if (object == FS_NO_OBJECT || search->came_from[object] != FS_NO_OBJECT)
		return;
	search->came_from[object] = from;
	search->queue.items[search->end++] = object;
}

static void spread(struct search *search, uint32_t goal)
{
	const struct fs_edges *edges = search->edges;
	while (search->next < search->end &&
	       (goal == FS_NO_OBJECT || search->came_from[goal] == FS_NO_OBJECT)) {
		uint32_t object = search->queue.items[search->next++];
		for (size_t i = edges->first[object]; i < edges->first[object + 1]; i++)
			reach(search, edges->ends[i], object);
	}
}

struct fs_error *fs_graph_search_from_roots(const struct fs_graph *graph, uint32_t goal, fs_indexes *out)
{
	FS_AUTO(search) struct search search = { .edges = &graph->forward };
	FS_AFFORD(&graph->heap->allowance, begin(&search, graph, out));
	for (int guesses = false; guesses <= true; guesses++) {
		FS_ARRAY_EACH(root, &graph->heap->roots)
			if (root->is_guess == guesses)
				reach(&search, root->object, root->object);
		spread(&search, goal);
	}
	return NULL;
}

struct fs_error *fs_graph_search_towards(struct fs_graph *graph, uint32_t goal, fs_indexes *out)
{
	FS_TRY(fs_graph_reverse(graph));
	FS_AUTO(search) struct search search = { .edges = &graph->backward };
	FS_AFFORD(&graph->heap->allowance, begin(&search, graph, out));
	reach(&search, goal, goal);
	spread(&search, FS_NO_OBJECT);
	return NULL;
}

uint32_t fs_graph_field(const struct fs_graph *graph, uint32_t from, uint32_t to)
{
	for (size_t i = graph->forward.first[from]; i < graph->forward.first[from + 1]; i++)
		if (graph->forward.ends[i] == to && graph->heap->offsets.items[i] != FS_NO_FIELD)
			return graph->heap->offsets.items[i];
	return FS_NO_FIELD;
}
