/* A path from a root as a message. One along a linked list has millions of steps that say the same. */
#include "agent/inspect/heap/inquiry.h"
#include "common/base/text.h"

enum {
	/* Of a run of one type, the first and the last so many are shown. */
	RUN_ENDS = 2,
	RUN_MAX = 8,
	PATH_ENDS = 24,
	FIELD_NAME_MAX = 256,
};

typedef FS_ARRAY(size_t) positions;

static struct fs_error *choose_steps(const struct fs_heap *heap, const uint32_t *objects, size_t count,
				     positions *out)
{
	for (size_t start = 0, end = 0; start < count; start = end) {
		uint32_t type = heap->objects.items[objects[start]].type;
		while (end < count && heap->objects.items[objects[end]].type == type)
			end++;
		for (size_t at = start; at < end; at++) {
			if (end - start > RUN_MAX && at == start + RUN_ENDS)
				at = end - RUN_ENDS;
			/* Past the first end, only the latest are kept. */
			if (out->count == 2 * (size_t)PATH_ENDS) {
				memmove(out->items + PATH_ENDS, out->items + PATH_ENDS + 1,
					(PATH_ENDS - 1) * sizeof *out->items);
				out->count--;
			}
			FS_NEED(fs_array_push(out, at));
		}
	}
	return NULL;
}

struct fs_error *fs_inquiry_path(struct fs_inquiry *inquiry, const uint32_t *objects, size_t count,
				 Fs__HeapRoot *root)
{
	struct fs_heap_visit *visit = &inquiry->visit;
	FS_AUTO(array) positions shown = { 0 };
	FS_TRY(choose_steps(&visit->heap, objects, count, &shown));
	FS_NEED(FS_ARENA_NEW(inquiry->arena, root->path, shown.count));
	FS_ARRAY_EACH(at, &shown) {
		Fs__HeapObject *step = NULL;
		FS_TRY(fs_heap_visit_object(visit, objects[*at], &step));
		root->path[root->n_path++] = step;
		if (at == shown.items)
			continue;
		FS_AUTO(buffer) struct fs_buffer field = { 0 };
		uint32_t holder = objects[*at - 1];
		visit->ops->put_field(visit->reader, holder,
				      fs_graph_field(&inquiry->graph, holder, objects[*at]), &field);
		FS_NEED(step->field = fs_text_clean(inquiry->arena, fs_buffer_text(&field), FIELD_NAME_MAX));
		step->skipped = *at - at[-1] - 1;
	}
	return NULL;
}
