/* For FS_HEAP_GRAPH: adds many small objects without a check for room, and with its counters in registers. */
#pragma once

#include "agent/heap/heap.h"

struct fs_heap_batch {
	uint64_t end; /* an object from here on must go through fs_heap_add */
	struct fs_heap_object *objects;
	uint32_t *first_edges, *offsets;
	uint64_t *targets;
	size_t object_count, edge_count;
};

/* With room for one object or reference in each word of `size` bytes. Nothing else may add any until its end.
 */
static inline struct fs_heap_batch fs_heap_batch_begin(struct fs_heap *heap, size_t size)
{
	size_t objects = heap->objects.count + size / sizeof(uint64_t),
	       edges = heap->targets.count + size / sizeof(uint64_t);
	bool has_room = !heap->is_full && !((objects | edges) >> FS_HUGE_SIZE_BIT) &&
			fs_column_reserve(&heap->objects, &heap->allowance, objects) &&
			fs_column_reserve(&heap->first_edges, &heap->allowance, objects) &&
			fs_column_reserve(&heap->targets, &heap->allowance, edges) &&
			fs_column_reserve(&heap->offsets, &heap->allowance, edges);
	uint64_t end =
		heap->next_link < heap->links.count ? heap->links.items[heap->next_link].from : UINT64_MAX;
	return (struct fs_heap_batch){ has_room ? end : 0,  heap->objects.items, heap->first_edges.items,
				       heap->offsets.items, heap->targets.items, heap->objects.count,
				       heap->targets.count };
}

static inline void fs_heap_batch_add(struct fs_heap *heap, struct fs_heap_batch *batch,
				     struct fs_heap_object object)
{
	fs_heap_count(heap, object.size, object.type);
	batch->first_edges[batch->object_count] = (uint32_t)batch->edge_count;
	batch->objects[batch->object_count++] = object;
}

static inline void fs_heap_batch_add_edge(struct fs_heap_batch *batch, uint64_t target, uint32_t word)
{
	batch->offsets[batch->edge_count] = word;
	batch->targets[batch->edge_count++] = target;
}

static inline void fs_heap_batch_end(struct fs_heap *heap, struct fs_heap_batch batch)
{
	heap->objects.count = heap->first_edges.count = batch.object_count;
	heap->targets.count = heap->offsets.count = batch.edge_count;
}
