/* The roots of the managed heap. The first of a root's own words is its place among the reader's. */
#include "agent/runtime/dotnet/heap/reader.h"

/* A name says more than a slot does, and a slot more than a handle. */
static const struct {
	const char *name, *plural;
	uint8_t rank;
} kinds[FS_DAC_DEPENDENT] = {
	[FS_DAC_STATIC] = { "static", "static fields", 0 },
	[FS_DAC_THREAD_STATIC] = { "thread-static", "thread-static fields", 1 },
	[FS_DAC_STACK] = { "stack", "stacks", 2 },
	[FS_DAC_HANDLE] = { "handle", "handles", 3 },
	[FS_DAC_FINALIZER] = { "finalizer", "objects that wait to be finalized", 4 },
	[FS_DAC_IMMORTAL] = { "frozen", "frozen objects", 5 },
};

static uint32_t find_thread(const struct fs_heap_subject *subject, uint32_t inner_tid)
{
	for (uint32_t i = 0; inner_tid && i < subject->thread_count; i++)
		if ((uint32_t)subject->threads[i].inner_tid == inner_tid)
			return i;
	return FS_NO_THREAD;
}

static struct fs_error *add_root(struct reader *reader, const struct fs_dac_root *found, bool is_guess)
{
	struct fs_heap *heap = reader->heap;
	if (found->kind == FS_DAC_UNREAD && found->detail < FS_COUNT(kinds))
		return fs_heap_say(heap, &heap->gaps, "Some %s.", kinds[found->detail].plural);
	FS_NEED(found->kind != FS_DAC_DEPENDENT || !found->object ||
		fs_array_push(&heap->links, (struct fs_heap_link){ found->source, found->object }));
	if (found->kind >= FS_COUNT(kinds) || !found->object)
		return NULL;
	struct fs_heap_root root = { found->object,
				     found->slot,
				     found->kind == FS_DAC_STACK && !found->slot ? "register"
										 : kinds[found->kind].name,
				     find_thread(reader->subject, found->tid),
				     .sp = found->sp,
				     .is_guess = is_guess,
				     .rank = kinds[found->kind].rank,
				     .own = { reader->roots.count } };
	/* Code keeps pointers into the runtime's pinned arrays of statics, but it is their handles that hold
	 * those. */
	const struct fs_dac_segment *segment = segment_at(reader, found->object);
	if (found->kind == FS_DAC_STACK && segment && segment->area == FS_DAC_PINNED)
		root.rank = kinds[FS_DAC_HANDLE].rank + 1;
	FS_NEED(fs_array_push(&reader->roots, *found) && fs_array_push(&heap->roots, root));
	return NULL;
}

static struct fs_error *add_answer(struct reader *reader)
{
	FS_AUTO(array) FS_ARRAY(struct fs_dac_root) found = { 0 };
	FS_NEED(fs_dac_take(&reader->dac, &found));
	FS_ARRAY_EACH(root, &found)
		FS_TRY(add_root(reader, root, false));
	return NULL;
}

static struct fs_error *add_guess(struct reader *reader, struct fs_dac_root guess)
{
	return segment_at(reader, guess.object) ? add_root(reader, &guess, true) : NULL;
}

/* Takes each word that points into the heap for a root: those of the registers, and of the stack up to `end`.
 */
static struct fs_error *add_guesses(struct reader *reader, const struct fs_heap_thread *thread, uint64_t end)
{
	struct fs_registers registers = fs_registers_from_ptrace(thread->registers);
	uint32_t tid = (uint32_t)thread->inner_tid;
	for (uint32_t number = 0; number < FS_REGISTER_IP; number++)
		FS_TRY(add_guess(reader,
				 (struct fs_dac_root){ registers.value[number],
						       .sp = registers.value[FS_REGISTER_SP],
						       .kind = FS_DAC_STACK, .detail = number, .tid = tid }));
	const uint64_t *word;
	for (uint64_t slot = thread->sp - thread->sp % WORD;
	     fs_window_at(&reader->window, slot, WORD, end, &word) && slot < end; slot += WORD)
		FS_TRY(add_guess(reader, (struct fs_dac_root){ *word, slot, .sp = slot, .kind = FS_DAC_STACK,
							       .detail = FS_DAC_NO_REGISTER, .tid = tid }));
	return NULL;
}

static struct fs_error *add_stack(struct reader *reader, const struct fs_dac_thread *managed)
{
	struct fs_heap *heap = reader->heap;
	uint32_t position = find_thread(reader->subject, managed->tid);
	const struct fs_heap_thread *thread =
		position == FS_NO_THREAD ? NULL : &reader->subject->threads[position];
	if (!thread) /* it has ended */
		return NULL;
	if (!thread->registers)
		return fs_heap_say(heap, &heap->gaps, "The stack of thread %d, which did not stop.",
				   thread->tid);
	struct fs_dac_request request = fs_reader_thread_request(reader, FS_DAC_STACK_ROOTS, position);
	bool is_whole = fs_reader_try(reader, &request);
	FS_TRY(fs_reader_check_time(reader));
	FS_TRY(add_answer(reader));
	if (!is_whole)
		FS_TRY(fs_heap_say(
			heap, &heap->notes,
			"The stack of thread %d is too deep for the runtime's debugging library, or that "
			"failed on it. Any word there that points at an object counts as a root.",
			thread->tid));
	/* The runtime knows a frame's references only where a collection can stop it, and a pause comes
	 * anywhere. */
	return !is_whole || managed->runs_managed_code ? add_guesses(reader, thread, thread->stack_end)
						       : NULL;
}

struct fs_error *fs_roots_read(struct reader *reader)
{
	struct fs_heap *heap = reader->heap;
	FS_AUTO(array) FS_ARRAY(struct fs_dac_thread) threads = { 0 };
	reader->roots.count = 0;
	FS_TRY(fs_dac_ask(&reader->dac, &(struct fs_dac_request){ .verb = FS_DAC_ROOTS }));
	FS_TRY(add_answer(reader));
	fs_array_sort(&heap->links, fs_compare_leading_u64);
	if (!fs_reader_try(reader, &(struct fs_dac_request){ .verb = FS_DAC_THREADS }))
		FS_TRY(fs_heap_say(heap, &heap->gaps, "Some stacks."));
	FS_NEED(fs_dac_take(&reader->dac, &threads));
	reader->starts_at_roots = reader->dac.starts;
	FS_ARRAY_EACH(thread, &threads)
		FS_TRY(add_stack(reader, thread));
	if (process_of(reader)->file.version > 8)
		FS_TRY(fs_heap_say(
			heap, &heap->gaps,
			"Thread-static fields of generic types, which .NET 9 and later show no debugger."));
	return fs_heap_say(heap, &heap->gaps, "What only the runtime's own native frames hold.");
}

struct fs_error *fs_roots_add_frozen(struct reader *reader)
{
	const struct fs_heap *heap = reader->heap;
	FS_ARRAY_EACH(segment, &reader->segments) {
		uint32_t object =
			segment->area == FS_DAC_FROZEN ? fs_heap_find(heap, segment->start) : FS_NO_OBJECT;
		for (; object < heap->objects.count && heap->objects.items[object].address < segment->end;
		     object++)
			FS_TRY(add_root(reader,
					&(struct fs_dac_root){ heap->objects.items[object].address,
							       .kind = FS_DAC_IMMORTAL },
					false));
	}
	return NULL;
}
