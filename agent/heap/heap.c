#include "agent/heap/heap.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/text.h"

enum {
	TEXT_MAX = 1024,
	TEXTS_MAX = 32,
};

void fs_heap_clear_objects(struct fs_heap *heap)
{
	FS_ARRAY_EACH(type, &heap->types)
		type->count = type->bytes = 0;
	heap->areas.count = heap->ranges.count = heap->huge_sizes.count = 0;
	heap->objects.count = heap->first_edges.count = heap->targets.count = heap->offsets.count = 0;
	heap->next_sought = heap->next_link = 0;
	heap->area = NULL;
}

void fs_heap_clear(struct fs_heap *heap)
{
	fs_heap_clear_objects(heap);
	heap->roots.count = heap->links.count = heap->notes.count = heap->gaps.count = 0;
	heap->is_partial = heap->is_full = false;
}

void fs_heap_fini(struct fs_heap *heap)
{
	fs_column_fini(&heap->objects);
	fs_column_fini(&heap->first_edges);
	fs_column_fini(&heap->targets);
	fs_column_fini(&heap->offsets);
	fs_array_fini(&heap->types);
	fs_array_fini(&heap->areas);
	fs_array_fini(&heap->ranges);
	fs_array_fini(&heap->roots);
	fs_array_fini(&heap->links);
	fs_array_fini(&heap->notes);
	fs_array_fini(&heap->gaps);
	fs_array_fini(&heap->huge_sizes);
	fs_arena_fini(&heap->arena);
}

void fs_heap_expect(struct fs_heap *heap, double scale)
{
	heap->expected_objects += (size_t)FS_MIN((double)heap->objects.count * scale, UINT32_MAX);
	heap->expected_edges += (size_t)FS_MIN((double)heap->targets.count * scale, UINT32_MAX);
}

bool fs_heap_prepare(struct fs_heap *heap)
{
	size_t objects = heap->expected_objects, edges = heap->expected_edges;
	heap->expected_objects = heap->expected_edges = 0;
	/* How many will pass a sieve is not known yet. */
	return heap->depth != FS_HEAP_GRAPH ||
	       (fs_column_touch(&heap->objects, &heap->allowance, objects * sizeof *heap->objects.items) &&
		fs_column_touch(&heap->first_edges, &heap->allowance,
				objects * sizeof *heap->first_edges.items) &&
		fs_column_touch(&heap->targets, &heap->allowance, edges * sizeof *heap->targets.items) &&
		fs_column_touch(&heap->offsets, &heap->allowance, edges * sizeof *heap->offsets.items));
}

struct fs_error *fs_heap_add_type(struct fs_heap *heap, uint64_t key, unsigned traits, const char *name)
{
	struct fs_heap_type type = { .traits = traits, .key = key };
	FS_NEED((!name || (type.name = fs_arena_strdup(&heap->arena, name))) &&
		fs_array_push(&heap->types, type));
	return NULL;
}

struct fs_error *fs_heap_enter(struct fs_heap *heap, uint64_t start, const char *area, bool compacts)
{
	uint32_t number = 0;
	while (number < heap->areas.count && !fs_equal(heap->areas.items[number].name, area))
		number++;
	FS_NEED(number < heap->areas.count ||
		fs_array_push(&heap->areas, (struct fs_heap_area){ .name = area, .compacts = compacts }));
	heap->area = &heap->areas.items[number];
	FS_NEED(fs_array_push(&heap->ranges, (struct fs_heap_range){ start, number }));
	return NULL;
}

bool fs_heap_wants(const struct fs_heap *heap, uint64_t start, uint64_t end)
{
	const struct fs_heap_sieve *sieve = &heap->sieve;
	if (heap->depth != FS_HEAP_OBJECTS || !sieve->seeks || sieve->trait)
		return heap->depth != FS_HEAP_NOTHING;
	size_t below = fs_count_up_to(sieve->sought, sieve->sought_count, sizeof start, end - 1);
	return below && sieve->sought[below - 1] >= start;
}

struct fs_error *fs_heap_say(struct fs_heap *heap, fs_heap_texts *list, const char *format, ...)
{
	char text[TEXT_MAX];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	const char *said = list->count < TEXTS_MAX ? text : "And more of the kind.";
	FS_ARRAY_EACH(known, list)
		if (fs_equal(*known, said))
			return NULL;
	FS_NEED((said = fs_text_clean(&heap->arena, said, TEXT_MAX)) && fs_array_push(list, said));
	return NULL;
}

static bool passes(struct fs_heap *heap, const struct fs_heap_object *object, uint64_t size)
{
	const struct fs_heap_sieve *sieve = &heap->sieve;
	const struct fs_heap_type *type = &heap->types.items[object->type];
	if (size < sieve->min_size || type->is_sifted_out)
		return false;
	if (type->traits & sieve->trait || (!sieve->trait && !sieve->seeks))
		return true;
	while (heap->next_sought < sieve->sought_count && sieve->sought[heap->next_sought] < object->address)
		heap->next_sought++;
	return heap->next_sought < sieve->sought_count &&
	       sieve->sought[heap->next_sought] - object->address < size;
}

bool fs_heap_keep(struct fs_heap *heap, struct fs_heap_object object, uint64_t size)
{
	bool has_edges = heap->depth == FS_HEAP_GRAPH;
	if (heap->is_full || (!has_edges && !passes(heap, &object, size)))
		return false;
	bool is_huge = size >> FS_HUGE_SIZE_BIT;
	object.size = (uint32_t)(is_huge ? heap->huge_sizes.count | 1U << FS_HUGE_SIZE_BIT : size);
	heap->is_full = (is_huge && !fs_array_push(&heap->huge_sizes, size)) ||
			(heap->objects.count | heap->targets.count) >> FS_HUGE_SIZE_BIT ||
			!fs_column_push(&heap->objects, &heap->allowance, object) ||
			(has_edges && !fs_column_push(&heap->first_edges, &heap->allowance,
						      (uint32_t)heap->targets.count));
	for (; has_edges && heap->next_link < heap->links.count; heap->next_link++) {
		const struct fs_heap_link *link = &heap->links.items[heap->next_link];
		if (link->from > object.address)
			break;
		if (link->from == object.address)
			fs_heap_add_edge(heap, link->to, FS_NO_FIELD);
	}
	return has_edges && !heap->is_full;
}

uint32_t fs_heap_search(const struct fs_heap *heap, uint64_t address, size_t low, size_t high)
{
	size_t first = low;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (heap->objects.items[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low > first && fs_heap_holds(heap, (uint32_t)low - 1, address) ? (uint32_t)low - 1
									      : FS_NO_OBJECT;
}

const struct fs_heap_area *fs_heap_area_of(const struct fs_heap *heap, uint32_t object)
{
	size_t count = fs_array_count_up_to(&heap->ranges, heap->objects.items[object].address);
	return &heap->areas.items[heap->ranges.items[count - 1].area];
}
