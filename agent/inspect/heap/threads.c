#include "agent/inspect/heap/threads.h"

#include <inttypes.h>

#include "agent/capture/registers_x86_64.h"
#include "agent/heap/window.h"
#include "agent/inspect/heap/chains.h"
#include "common/base/text.h"

/* Of variables and objects, in a message. */
#define BYTES_MAX (6 * FS_MIB)
#define POINTER_MIN (64 * FS_KIB)

enum {
	/* A runtime's debugger interface is slow on deep stacks. */
	FRAMES_MAX = 500,
	PACKED_OVERHEAD = 48,
};

/* A word that may point at an object. */
struct word {
	uint64_t value, slot; /* for a register, the slot is its number */
};

struct fs_thread_finds {
	FS_ARRAY(struct word) words;
	fs_heap_values variables;
};

static void forget_finds(struct fs_thread_heap *heap)
{
	FS_ARRAY_EACH(finds, &heap->finds) {
		fs_array_fini(&finds->words);
		fs_array_fini(&finds->variables);
	}
	heap->finds.count = heap->sought.count = heap->awaits.count = 0;
}

void fs_cleanup_thread_heap(struct fs_thread_heap *heap)
{
	forget_finds(heap);
	fs_array_fini(&heap->finds);
	fs_array_fini(&heap->sought);
	fs_array_fini(&heap->awaits);
	fs_heap_visit_close(&heap->visit);
}

static bool add_word(struct fs_thread_heap *heap, struct fs_thread_finds *finds, struct word word)
{
	return word.value < POINTER_MIN ||
	       (fs_array_push(&finds->words, word) && fs_array_push(&heap->sought, word.value));
}

static struct fs_error *list_words(struct fs_thread_heap *heap, const struct fs_heap_thread *thread,
				   struct fs_window *window, struct fs_thread_finds *finds)
{
	struct fs_registers registers = fs_registers_from_ptrace(thread->registers);
	for (unsigned number = 0; number < FS_REGISTER_IP; number++)
		FS_NEED(add_word(heap, finds, (struct word){ registers.value[number], number }));
	/* Below the stack pointer there is only what earlier calls have left. */
	uint64_t sp = fs_held_sp(thread->registers),
		 slot = sp >= thread->sp && sp < thread->stack_end ? sp : thread->sp;
	for (slot -= slot % sizeof slot; slot < thread->stack_end; slot += sizeof slot) {
		const uint64_t *word;
		if (!fs_window_at(window, slot, sizeof slot, thread->stack_end, &word))
			break;
		FS_NEED(add_word(heap, finds, (struct word){ *word, slot }));
	}
	return NULL;
}

static struct fs_error *prepare(struct fs_heap_visit *visit)
{
	struct fs_thread_heap *heap = visit->context;
	FS_AUTO(free) struct fs_window *window = calloc(1, sizeof *window);
	FS_NEED(window);
	window->memory = &visit->view.memory;
	forget_finds(heap);
	for (size_t i = 0; i < visit->view.thread_count; i++) {
		FS_NEED(fs_array_push(&heap->finds, (struct fs_thread_finds){ 0 }));
		if (visit->inspection->request->threads->objects && visit->view.threads[i].registers)
			FS_TRY(list_words(heap, &visit->view.threads[i], window, &heap->finds.items[i]));
	}
	fs_array_sort(&heap->sought, fs_compare_leading_u64);
	visit->heap.sieve.sought = heap->sought.items;
	visit->heap.sieve.sought_count = heap->sought.count;
	return NULL;
}

static struct fs_error *read_more(struct fs_heap_visit *visit)
{
	struct fs_thread_heap *heap = visit->context;
	const Fs__ThreadsRequest *request = visit->inspection->request->threads;
	for (size_t i = 0; request->locals && visit->ops->read_variables && i < heap->finds.count; i++)
		FS_TRY(visit->ops->read_variables(visit->reader, i,
						  FS_MIN(request->depth ?: SIZE_MAX, FRAMES_MAX),
						  &heap->finds.items[i].variables));
	return request->awaits ? visit->ops->read_awaits(visit->reader, &heap->awaits) : NULL;
}

static struct fs_error *read_heap(struct fs_thread_heap *heap)
{
	struct fs_heap_visit *visit = &heap->visit;
	const Fs__ThreadsRequest *request = visit->inspection->request->threads;
	FS_TRY(fs_heap_visit_open(visit, false));
	if (request->awaits && !visit->ops->read_awaits)
		return fs_error_remedy(
			fs_error_new(FS_UNSUPPORTED, "awaits can be read only in a .NET process"),
			"leave out --async");
	visit->heap.depth = request->objects || request->awaits ? FS_HEAP_OBJECTS : FS_HEAP_NOTHING;
	visit->heap.sieve.trait = request->awaits ? FS_TRAIT_TASK : 0;
	visit->heap.sieve.seeks = request->objects;
	return fs_heap_visit_read(visit);
}

struct fs_error *fs_thread_heap_read(struct fs_thread_heap *heap, const struct fs_inspection *inspection,
				     struct fs_subject *subject, struct fs_snapshot *snapshot)
{
	const Fs__ThreadsRequest *request = inspection->request->threads;
	bool is_needed = request->objects || request->awaits;
	if (!is_needed && (!request->locals ||
			   (subject && fs_failed(fs_snapshot_load(snapshot, subject, inspection->modules))) ||
			   !fs_heap_visit_has_variables(&snapshot->remains)))
		return NULL;
	heap->visit = (struct fs_heap_visit){ inspection,
					      snapshot,
					      subject,
					      request->max_pause_ns,
					      .keeps_stacks = true,
					      .before_reading = prepare,
					      .after_reading = read_more,
					      .context = heap };
	FS_AUTO(error) struct fs_error *error = read_heap(heap);
	char text[FS_ERROR_TEXT_MAX];
	heap->is_read = !error;
	snapshot->is_paused = false;
	if (is_needed || !error)
		return fs_take(error);
	FS_NEED(heap->failure = fs_arena_strdup(inspection->arena, fs_error_format(error, text)));
	return NULL;
}

static struct fs_error *encode_variable(struct fs_arena *arena, const struct fs_heap_value *value,
					size_t frame, Fs__Variable **ret)
{
	FS_NEED(FS_MESSAGE_NEW(arena, *ret, variable) &&
		((*ret)->name = fs_text_clean(arena, value->name, FS_MODULE_MAX)) &&
		((*ret)->type = fs_text_clean(arena, value->type, FS_FUNCTION_MAX)) &&
		((*ret)->value = fs_text_clean(arena, value->text, FS_STRING_MAX)));
	(*ret)->frame = (uint32_t)frame;
	(*ret)->is_argument = value->is_argument;
	return NULL;
}

/* Merges them with the native ones. A variable goes only to a frame that our own walk has at the same place.
 */
static struct fs_error *add_variables(struct fs_arena *arena, const fs_heap_values *values, size_t *budget,
				      Fs__InspectedThread *inspected)
{
	Fs__Variable **merged;
	size_t count = 0, native = 0;
	FS_NEED(FS_ARENA_NEW(arena, merged, inspected->n_variables + values->count));
	for (size_t frame = 0; frame < inspected->thread->n_places; frame++) {
		const Fs__Place *place = inspected->thread->places[frame];
		while (native < inspected->n_variables && inspected->variables[native]->frame == frame)
			merged[count++] = inspected->variables[native++];
		FS_ARRAY_EACH(value, values) {
			if (value->sp != place->sp || value->ip != place->address || !*budget ||
			    count - native == values->count)
				continue;
			FS_TRY(encode_variable(arena, value, frame, &merged[count++]));
			*budget -=
				FS_MIN(*budget, protobuf_c_message_get_packed_size(&merged[count - 1]->base));
		}
	}
	inspected->variables = merged;
	inspected->n_variables = count;
	return NULL;
}

static struct fs_error *add_objects(struct fs_heap_visit *visit, const struct fs_thread_finds *finds,
				    size_t *budget, Fs__InspectedThread *inspected)
{
	struct fs_arena *arena = visit->inspection->arena;
	FS_AUTO(map) struct fs_map seen = { 0 };
	FS_NEED(FS_ARENA_NEW(arena, inspected->objects, finds->words.count));
	FS_ARRAY_EACH(word, &finds->words) {
		uint32_t object = fs_heap_find(&visit->heap, word->value);
		bool is_new = false;
		if (object == FS_NO_OBJECT || visit->heap.objects.items[object].address != word->value ||
		    !*budget)
			continue;
		FS_NEED(fs_map_put(&seen, &object, sizeof object, 0, &is_new));
		if (!is_new)
			continue;
		Fs__HeapObject *message = NULL;
		FS_TRY(fs_heap_visit_object(visit, object, &message));
		FS_NEED(message->place = word->slot < FS_REGISTER_COUNT
						 ? fs_register_name((unsigned)word->slot, false)
						 : fs_arena_printf(arena, "0x%" PRIx64, word->slot));
		inspected->objects[inspected->n_objects++] = message;
		*budget -= FS_MIN(*budget, PACKED_OVERHEAD + strlen(message->type));
	}
	return NULL;
}

struct fs_error *fs_thread_heap_add(struct fs_thread_heap *heap, Fs__Snapshot *message)
{
	struct fs_heap_visit *visit = &heap->visit;
	size_t budget = BYTES_MAX;
	message->has_heap = true;
	message->started_ns = visit->subject ? visit->subject->started : 0;
	message->pause_ns = visit->longest_pause;
	for (size_t i = 0; i < heap->finds.count; i++) {
		FS_TRY(add_variables(visit->inspection->arena, &heap->finds.items[i].variables, &budget,
				     message->threads[i]));
		FS_TRY(add_objects(visit, &heap->finds.items[i], &budget, message->threads[i]));
	}
	if (!budget)
		FS_TRY(fs_heap_say(&visit->heap, &visit->heap.notes,
				   "Some variables and objects are left out, as there are too many."));
	return fs_await_chains(visit, &heap->awaits, message);
}
