/* `heap root`, and a root in words. */
#include "agent/crash/thread.h"
#include "agent/inspect/heap/inquiry.h"
#include "common/base/text.h"

/* A signal's frame is smaller. Beyond that, what it interrupted is on another stack. */
#define SIGNAL_FRAME_MAX (64 * FS_KIB)

/* The innermost frame that the address is not below. NULL if the walk does not get that far. */
static const struct fs_step *step_at(const struct fs_walk *walk, uint64_t sp)
{
	FS_ARRAY_EACH(step, &walk->steps) {
		bool is_last = step == &walk->steps.items[walk->steps.count - 1];
		uint64_t end = is_last ? step->sp : step[1].sp;
		if (!is_last && step[1].is_interrupted)
			end = FS_MIN(end, step->sp + SIGNAL_FRAME_MAX);
		if (!step->is_tail_call && (step->sp == sp || (step->sp < sp && sp < end)))
			return step;
	}
	return NULL;
}

/* With inlining, the function that owns the machine frame. */
static struct fs_error *encode_frame(struct fs_inquiry *inquiry, const struct fs_step *step, Fs__Frame **ret)
{
	FS_AUTO(frame_table) struct fs_frame_table table = { .arena = inquiry->arena };
	FS_AUTO(walk) struct fs_walk walk = { 0 };
	Fs__Thread thread = FS__THREAD__INIT;
	struct fs_step alone = *step;
	alone.depth = 0;
	FS_NEED(fs_array_push(&walk.steps, alone));
	FS_TRY(fs_thread_encode(&table, &walk, &inquiry->visit.snapshot->remains.target, &thread));
	*ret = table.frames.items[thread.stack->frames[thread.stack->n_frames - 1]];
	return NULL;
}

static void put_where(struct fs_buffer *out, const Fs__HeapRoot *root, const char *name)
{
	fs_buffer_puts(out, name ?: root->kind);
	if (*root->place)
		fs_buffer_printf(out, " (%s)", root->place);
	if (root->frame) {
		struct fs_frame frame = fs_frame_view(root->frame);
		fs_buffer_puts(out, " in ");
		fs_frame_put_label(out, &frame);
		if (frame.line)
			fs_buffer_printf(out, " at %s:%u", frame.file, frame.line);
	}
	if (root->tid)
		fs_buffer_printf(out, "%s on thread %u", root->frame ? "," : "", root->tid);
	if (*root->thread_name)
		fs_buffer_printf(out, " \"%s\"", root->thread_name);
}

static struct fs_error *describe(struct fs_inquiry *inquiry, const struct fs_heap_root *root,
				 Fs__HeapRoot **ret)
{
	struct fs_heap_visit *visit = &inquiry->visit;
	struct fs_remains *remains = &visit->snapshot->remains;
	struct fs_arena *arena = inquiry->arena;
	Fs__HeapRoot *message;
	FS_NEED(FS_MESSAGE_NEW(arena, message, heap_root));
	FS_AUTO(walk) struct fs_walk walk = { .keeps_registers = true };
	const struct fs_step *step = NULL;
	if (root->thread != FS_NO_THREAD) {
		const struct fs_capture_thread *thread = &remains->threads.items[root->thread];
		message->tid = (uint32_t)thread->tid;
		FS_NEED(message->thread_name = fs_text_clean(arena, thread->name, FS_MODULE_MAX));
		if (root->sp && thread->has_registers)
			FS_TRY(fs_remains_walk(remains, thread, NULL, &walk));
		step = step_at(&walk, root->sp);
	}
	struct fs_heap_holding holding = { 0 };
	FS_TRY(visit->ops->explain(visit->reader, root, step ? &walk : NULL, step, &holding));
	if (step)
		FS_TRY(encode_frame(inquiry, step, &message->frame));
	message->kind = root->kind;
	message->is_guess = root->is_guess || visit->ops->is_conservative;
	message->is_temporary = holding.is_temporary;
	message->is_optimised = holding.is_optimised;
	message->is_unoptimised = holding.is_unoptimised;
	FS_NEED((message->variable = fs_text_clean(arena, holding.variable ?: "", FS_MODULE_MAX)) &&
		(message->place = fs_text_clean(arena, holding.place ?: "", FS_MODULE_MAX)) &&
		(message->explanation = fs_text_clean(arena, holding.explanation ?: "", FS_STRING_MAX)));
	FS_AUTO(buffer) struct fs_buffer where = { 0 };
	put_where(&where, message, holding.name);
	FS_NEED(!where.failed &&
		(message->where = fs_text_clean(arena, fs_buffer_text(&where), FS_STRING_MAX)));
	*ret = message;
	return NULL;
}

/* From `object` to where its search began. */
static struct fs_error *follow(struct fs_heap *heap, const fs_indexes *neighbours, uint32_t object,
			       fs_indexes *out)
{
	for (bool has_more = true; has_more; object = neighbours->items[object]) {
		FS_AFFORD(&heap->allowance, fs_column_push(out, &heap->allowance, object));
		has_more = neighbours->items[object] != object;
	}
	return NULL;
}

struct fs_error *fs_inquiry_nearest_root(struct fs_inquiry *inquiry, const fs_indexes *came_from,
					 uint32_t object, Fs__HeapRoot **ret)
{
	struct fs_heap *heap = &inquiry->visit.heap;
	FS_AUTO(column) fs_indexes path = { 0 };
	FS_TRY(follow(heap, came_from, object, &path));
	for (uint32_t *low = path.items, *high = low + path.count - 1; low < high; low++, high--) {
		uint32_t swapped = *low;
		*low = *high;
		*high = swapped;
	}
	const struct fs_heap_root *root = heap->roots.items;
	while (root->object != path.items[0])
		root++;
	FS_TRY(describe(inquiry, root, ret));
	return fs_inquiry_path(inquiry, path.items, path.count, *ret);
}

static struct fs_error *add_nearest(struct fs_inquiry *inquiry, uint32_t object)
{
	Fs__HeapReport *report = inquiry->report;
	FS_AUTO(column) fs_indexes came_from = { 0 };
	FS_TRY(fs_graph_search_from_roots(&inquiry->graph, object, &came_from));
	if (came_from.items[object] == FS_NO_OBJECT)
		return NULL;
	FS_NEED(FS_ARENA_NEW(inquiry->arena, report->roots, 1));
	report->n_roots = report->total_rows = 1;
	return fs_inquiry_nearest_root(inquiry, &came_from, object, report->roots);
}

/* Each is worked out once, as many roots may share a long way. 0 is unknown. */
static uint32_t distance_of(const fs_indexes *next, uint32_t *distances, uint32_t object)
{
	uint32_t steps = 0, known = object;
	for (; !distances[known]; known = next->items[known])
		steps++;
	for (uint32_t at = object; at != known; at = next->items[at])
		distances[at] = distances[known] + steps--;
	return distances[object];
}

static struct fs_error *add_all(struct fs_inquiry *inquiry, uint32_t object)
{
	struct fs_heap *heap = &inquiry->visit.heap;
	Fs__HeapReport *report = inquiry->report;
	FS_AUTO(column) fs_indexes next = { 0 };
	FS_AUTO(column) fs_indexes distances = { 0 };
	FS_AUTO(array) FS_ARRAY(uint64_t) order = { 0 }; /* guess, distance, and position among the roots */
	FS_TRY(fs_graph_search_towards(&inquiry->graph, object, &next));
	FS_AFFORD(&heap->allowance, fs_column_make(&distances, &heap->allowance, next.count));
	distances.items[object] = 1;
	FS_ARRAY_EACH(root, &heap->roots)
		FS_NEED(next.items[root->object] == FS_NO_OBJECT ||
			fs_array_push(&order,
				      (uint64_t)root->is_guess << 63 |
					      (uint64_t)distance_of(&next, distances.items, root->object)
						      << 32 |
					      (uint64_t)(root - heap->roots.items)));
	fs_array_sort(&order, fs_compare_leading_u64);
	/* Where roots can be exact, a guess adds nothing to one that is. */
	if (!inquiry->visit.ops->is_conservative)
		order.count = fs_array_count_up_to(&order, INT64_MAX) ?: order.count;
	FS_TRY(fs_inquiry_rows(inquiry, order.count, FS_HEAP_PATHS_MAX, &order.count));
	FS_NEED(FS_ARENA_NEW(inquiry->arena, report->roots, order.count));
	FS_ARRAY_EACH(key, &order) {
		const struct fs_heap_root *root = &heap->roots.items[(uint32_t)*key];
		Fs__HeapRoot **message = &report->roots[report->n_roots++];
		FS_AUTO(column) fs_indexes path = { 0 };
		FS_TRY(follow(heap, &next, root->object, &path));
		FS_TRY(describe(inquiry, root, message));
		FS_TRY(fs_inquiry_path(inquiry, path.items, path.count, *message));
	}
	return NULL;
}

struct fs_error *fs_inquire_root(struct fs_inquiry *inquiry)
{
	uint32_t object = FS_NO_OBJECT;
	inquiry->visit.heap.depth = FS_HEAP_GRAPH;
	FS_TRY(fs_heap_visit_read(&inquiry->visit));
	FS_TRY(fs_inquiry_find(inquiry, &object));
	FS_TRY(fs_graph_seal(&inquiry->graph, &inquiry->visit.heap));
	return inquiry->request->all ? add_all(inquiry, object) : add_nearest(inquiry, object);
}
