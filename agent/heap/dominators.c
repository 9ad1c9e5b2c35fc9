/* The algorithm of Lengauer and Tarjan, with path compression and without balancing. */
#include "agent/heap/dominators.h"

/* All but `numbers` are by number. */
struct finder {
	const struct fs_graph *graph;
	struct fs_dominators *out;
	fs_indexes numbers; /* by object; 0 if it is not reached */
	fs_indexes ancestors, semis, labels;
	fs_indexes
		buckets; /* the first of those whose semidominator it is; they are linked by `dominators` */
	fs_indexes trail;
};

static void fs_cleanup_finder(struct finder *finder)
{
	fs_column_fini(&finder->numbers);
	fs_column_fini(&finder->ancestors);
	fs_column_fini(&finder->semis);
	fs_column_fini(&finder->labels);
	fs_column_fini(&finder->buckets);
	fs_column_fini(&finder->trail);
}

/* Depth first. Meanwhile a label is the next edge to follow. */
static void number_from(struct finder *finder, uint32_t object)
{
	const struct fs_edges *edges = &finder->graph->forward;
	uint32_t *objects = finder->out->objects.items, *next_edges = finder->labels.items, at = 0;
	do {
		if (object != FS_NO_OBJECT && !finder->numbers.items[object]) {
			uint32_t number = finder->numbers.items[object] = finder->out->count++;
			objects[number] = object;
			finder->ancestors.items[number] = finder->semis.items[number] = at;
			next_edges[number] = edges->first[object];
			at = number;
		}
		while (at && next_edges[at] == edges->first[objects[at] + 1])
			at = finder->ancestors.items[at];
		object = at ? edges->ends[next_edges[at]++] : FS_NO_OBJECT;
	} while (at);
}

/* Of `number` and its ancestors above `linked`, the one with the least semidominator. */
static uint32_t evaluate(struct finder *finder, uint32_t number, uint32_t linked)
{
	uint32_t *ancestors = finder->ancestors.items, *labels = finder->labels.items;
	const uint32_t *semis = finder->semis.items;
	size_t depth = 0;
	for (uint32_t at = number; ancestors[at] > linked; at = ancestors[at])
		finder->trail.items[depth++] = at;
	while (depth--) {
		uint32_t at = finder->trail.items[depth], ancestor = ancestors[at];
		if (semis[labels[ancestor]] < semis[labels[at]])
			labels[at] = labels[ancestor];
		ancestors[at] = ancestors[ancestor];
	}
	return labels[number];
}

static void empty_bucket(struct finder *finder, uint32_t number)
{
	uint32_t *dominators = finder->out->dominators.items;
	for (uint32_t member = finder->buckets.items[number], next = 0; member; member = next) {
		next = dominators[member];
		uint32_t least = evaluate(finder, member, number);
		dominators[member] = finder->semis.items[least] < number ? least : number;
	}
}

static void find_semidominator(struct finder *finder, uint32_t number)
{
	const struct fs_edges *edges = &finder->graph->backward;
	uint32_t object = finder->out->objects.items[number], *semis = finder->semis.items;
	for (size_t i = edges->first[object]; i < edges->first[object + 1]; i++) {
		uint32_t before = finder->numbers.items[edges->ends[i]];
		if (!before)
			continue;
		uint32_t candidate = before <= number ? before : semis[evaluate(finder, before, number)];
		semis[number] = FS_MIN(semis[number], candidate);
	}
	finder->labels.items[number] = number;
	finder->out->dominators.items[number] = finder->buckets.items[semis[number]];
	finder->buckets.items[semis[number]] = number;
}

static struct fs_error *find(struct fs_graph *graph, struct fs_dominators *out)
{
	struct fs_allowance *allowance = &graph->heap->allowance;
	FS_AUTO(finder) struct finder finder = { .graph = graph, .out = out };
	fs_indexes *all[] = { &out->objects, &out->dominators, &finder.numbers, &finder.ancestors,
			      &finder.semis, &finder.labels,   &finder.buckets, &finder.trail };
	for (size_t i = 0; i < FS_COUNT(all); i++)
		FS_AFFORD(allowance, fs_column_make(all[i], allowance, (size_t)graph->count + 1));
	out->count = 1;
	FS_ARRAY_EACH(root, &graph->heap->roots)
		number_from(&finder, root->object);
	FS_ARRAY_EACH(root, &graph->heap->roots)
		finder.semis.items[finder.numbers.items[root->object]] = 0;
	for (uint32_t number = out->count - 1; number; number--) {
		empty_bucket(&finder, number);
		find_semidominator(&finder, number);
	}
	empty_bucket(&finder, 0);
	uint32_t *dominators = out->dominators.items;
	for (uint32_t number = 1; number < out->count; number++)
		if (dominators[number] != finder.semis.items[number])
			dominators[number] = dominators[dominators[number]];
	return NULL;
}

struct fs_error *fs_dominators_find(struct fs_graph *graph, struct fs_dominators *out)
{
	struct fs_heap *heap = graph->heap;
	FS_TRY(fs_graph_reverse(graph));
	FS_TRY(find(graph, out));
	FS_AFFORD(&heap->allowance, fs_column_make(&out->retained, &heap->allowance, (size_t)out->count));
	for (uint32_t number = out->count - 1; number; number--) {
		out->retained.items[number] += fs_heap_size(heap, out->objects.items[number]);
		out->retained.items[out->dominators.items[number]] += out->retained.items[number];
	}
	return NULL;
}

void fs_dominators_fini(struct fs_dominators *dominators)
{
	fs_column_fini(&dominators->objects);
	fs_column_fini(&dominators->dominators);
	fs_column_fini(&dominators->retained);
}
