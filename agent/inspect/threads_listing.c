#include "agent/inspect/threads_listing.h"

#include <stdarg.h>
#include <stdio.h>

#include "agent/crash/thread.h"
#include "agent/inspect/locals.h"
#include "agent/inspect/threads_kernel.h"
#include "common/base/text.h"

/* Of a packed message. With the frames' names, both stay within FS_MESSAGE_MAX. */
#define PLACE_BYTES_MAX 36
#define STACKS_BYTES_MAX (FS_INSPECTED_FRAMES_MAX * PLACE_BYTES_MAX)

struct lister {
	struct fs_listing *listing;
	const Fs__ThreadsRequest *request;
	struct fs_frame_table table;
	struct fs_walk walk;
	struct fs_map alike; /* from a walk's hash to the first thread that had it */
	struct fs_buffer key;
	struct fs_locals locals;
	size_t budget; /* bytes */
	size_t shortened, left_out;
};

static void fs_cleanup_lister(struct lister *lister)
{
	fs_frame_table_fini(&lister->table);
	fs_walk_fini(&lister->walk);
	fs_map_fini(&lister->alike);
	fs_buffer_fini(&lister->key);
	fs_cleanup_locals(&lister->locals);
}

void fs_cleanup_listing(struct fs_listing *listing)
{
	fs_array_fini(&listing->notes);
}

struct fs_error *fs_listing_note(struct fs_listing *listing, const char *format, ...)
{
	char text[2 * FS_STRING_MAX];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	const char *note = fs_text_clean(listing->inspection->arena, text, FS_STRING_MAX);
	FS_NEED(note && fs_array_push(&listing->notes, note));
	return NULL;
}

struct fs_error *fs_listing_begin(struct fs_listing *listing)
{
	struct fs_arena *arena = listing->inspection->arena;
	size_t count = listing->remains->threads.count;
	FS_NEED(FS_MESSAGE_NEW(arena, listing->snapshot, snapshot) &&
		FS_ARENA_NEW(arena, listing->snapshot->threads, count) &&
		FS_ARENA_NEW(arena, listing->waiters, count));
	listing->snapshot->n_threads = count;
	for (size_t i = 0; i < count; i++) {
		const struct fs_capture_thread *captured = &listing->remains->threads.items[i];
		Fs__Thread *thread;
		FS_NEED(FS_MESSAGE_NEW(arena, thread, thread) &&
			(thread->name = fs_text_clean(arena, captured->name, FS_MODULE_MAX)) &&
			FS_MESSAGE_NEW(arena, listing->snapshot->threads[i], inspected_thread));
		thread->tid = (uint32_t)captured->tid;
		thread->crashed = captured->crashed;
		listing->snapshot->threads[i]->thread = thread;
		listing->waiters[i] = (struct fs_waiter){ .thread = captured,
							  .inner_tid = captured->tid,
							  .call.number = -1 };
	}
	return NULL;
}

static bool read_anywhere(const void *context, uint64_t address, void *out, size_t size)
{
	const struct fs_listing *listing = context;
	struct fs_memory held = fs_remains_memory(listing->remains);
	return fs_memory_read(&held, address, out, size) || fs_memory_read(&listing->now, address, out, size);
}

static struct fs_error *add_waits(struct fs_listing *listing)
{
	struct fs_memory memory = { .read = read_anywhere, .context = listing };
	FS_AUTO(waits)
	struct fs_waits waits = { .arena = listing->inspection->arena,
				  .remains = listing->remains,
				  .memory = memory,
				  .now = listing->proc < 0 ? memory : listing->now,
				  .proc = listing->proc,
				  .is_32_bit = listing->is_32_bit,
				  .waiters = listing->waiters,
				  .count = listing->snapshot->n_threads };
	FS_TRY(fs_waits_explain(&waits, &listing->notes));
	for (size_t i = 0; i < waits.count; i++) {
		const struct fs_waiter *waiter = &waits.waiters[i];
		listing->snapshot->threads[i]->wait = waiter->wait;
		listing->snapshot->threads[i]->inner_tid =
			waiter->inner_tid == waiter->thread->tid ? 0 : (uint32_t)waiter->inner_tid;
	}
	return NULL;
}

/* The entry for the walk's code and the sizes of its frames. */
static struct fs_error *find_alike(struct lister *lister, const Fs__Thread ***ret)
{
	const struct fs_walk *walk = &lister->walk;
	fs_buffer_truncate(&lister->key, 0);
	fs_buffer_put_varint(&lister->key, walk->end);
	FS_ARRAY_EACH(step, &walk->steps)
		fs_buffer_append(&lister->key,
				 (uint64_t[]){ step->address, step->sp - walk->steps.items[0].sp },
				 2 * sizeof(uint64_t));
	FS_TRY(fs_buffer_check(&lister->key));
	struct fs_hash hash = fs_hash_bytes(lister->key.data, lister->key.size);
	FS_NEED(*ret = fs_map_put(&lister->alike, &hash, sizeof hash, sizeof(void *), NULL));
	return NULL;
}

static struct fs_error *copy_stack(struct fs_arena *arena, const Fs__Thread *first, uint64_t sp,
				   Fs__Thread *thread)
{
	Fs__Place *places;
	FS_NEED(FS_ARENA_NEW(arena, places, first->n_places) &&
		FS_ARENA_NEW(arena, thread->places, first->n_places));
	thread->stack = first->stack;
	thread->n_places = first->n_places;
	thread->omitted_frames = first->omitted_frames;
	thread->omitted_at = first->omitted_at;
	for (size_t i = 0; i < first->n_places; i++) {
		places[i] = *first->places[i];
		places[i].sp += sp - first->places[0]->sp;
		thread->places[i] = &places[i];
	}
	return NULL;
}

static struct fs_error *add_stack(struct lister *lister, size_t index)
{
	struct fs_remains *remains = lister->listing->remains;
	const struct fs_capture_thread *captured = &remains->threads.items[index];
	Fs__InspectedThread *inspected = lister->listing->snapshot->threads[index];
	Fs__Thread *thread = inspected->thread;
	const Fs__ThreadsRequest *request = lister->request;
	lister->left_out += captured->has_registers && !lister->budget;
	if (!captured->has_registers || !lister->budget)
		return fs_stack_encode(&lister->table,
				       &(struct fs_stack){ .end = captured->has_registers
									  ? FS_END_DEPTH
									  : FS_END_UNREADABLE },
				       &thread->stack);

	FS_TRY(fs_remains_walk(remains, captured, captured->crashed ? &remains->process.signal : NULL,
			       &lister->walk));
	/* One deep thread leaves something for the others. */
	size_t others = remains->threads.count - 1 - index, frames_left = lister->budget / PLACE_BYTES_MAX;
	struct fs_thread_shape shape = { request->no_fold, request->depth,
					 frames_left - FS_MIN(frames_left / 2, others * FS_CYCLE_MAX) };
	const Fs__Thread **first = NULL;
	FS_TRY(find_alike(lister, &first));
	if (*first && !request->locals && (*first)->n_places <= shape.frames_max)
		FS_TRY(copy_stack(lister->table.arena, *first, lister->walk.steps.items[0].sp, thread));
	else
		FS_TRY(fs_thread_encode_whole(&lister->table, &lister->walk, &remains->target, &shape,
					      thread));
	*first = thread;
	lister->shortened += thread->omitted_frames || (request->no_fold && thread->stack->n_folds);
	lister->budget -= FS_MIN(lister->budget, thread->n_places * PLACE_BYTES_MAX);
	if (!request->locals)
		return NULL;

	size_t share = lister->locals.budget = lister->budget / 2;
	struct fs_region vectors =
		remains->core ? remains->core->notes.threads.items[index].vectors : (struct fs_region){ 0 };
	FS_TRY(fs_locals_add(&lister->locals, &lister->walk, vectors, inspected));
	lister->budget -= share - lister->locals.budget;
	return NULL;
}

static struct fs_error *note_locals(struct fs_listing *listing, struct fs_locals *locals)
{
	FS_AUTO(buffer) struct fs_buffer bare = { 0 };
	FS_MAP_EACH(struct fs_locals_module, entry, &locals->modules)
		if (entry->module && !entry->is_described && !fs_equal(entry->module->name, "[vdso]") &&
		    bare.size < FS_KIB)
			fs_buffer_printf(&bare, "%s%s", bare.size ? ", " : "", entry->module->name);
	if (bare.size)
		FS_TRY(fs_listing_note(
			listing,
			"The frames of %s have no variables, as no DWARF describes them. Build with -g and "
			"without -gsplit-dwarf, install the debug files, or give --debug-dir.",
			fs_buffer_text(&bare)));
	if (locals->omitted_any)
		FS_TRY(fs_listing_note(listing, "Some variables are left out, as there are too many. Give "
						"--depth to see those of the inner frames."));
	if (!locals->late_count)
		return NULL;
	return fs_listing_note(listing,
			       "Some values lie outside the stacks, and were read after the process had "
			       "resumed, so they may be newer than their frames: %s%s.",
			       fs_buffer_text(&locals->late_names),
			       locals->late_count > FS_LATE_NAMES_MAX ? ", and others" : "");
}

static struct fs_error *note_limits(struct lister *lister)
{
	struct fs_listing *listing = lister->listing;
	if (lister->shortened || lister->left_out)
		FS_TRY(fs_listing_note(
			listing,
			"A snapshot holds %d frames, so %zu of the stacks are folded or lack their middle, "
			"and %zu are left out. Give --depth to see the inner frames of each.",
			FS_INSPECTED_FRAMES_MAX, lister->shortened, lister->left_out));
	const char *problem = fs_runtimes_find_problem(&listing->remains->runtimes);
	if (problem)
		FS_TRY(fs_listing_note(listing, "Note that %s.", problem));
	const struct fs_module *last = NULL;
	FS_ARRAY_EACH(mapping, &listing->remains->target.mappings) {
		const struct fs_module *module = mapping->module;
		if (module && module != last && module->source && fs_source_gave_up(module->source))
			FS_TRY(fs_listing_note(
				listing,
				"Some lines, inlined frames and variables of %s are left out: its DWARF "
				"takes too long to read. Give --depth to ask for less.",
				module->name));
		last = module;
	}
	return lister->request->locals ? note_locals(listing, &lister->locals) : NULL;
}

static struct fs_error *add_heap(struct fs_listing *listing)
{
	struct fs_thread_heap *heap = listing->heap;
	if (heap->failure)
		return fs_listing_note(listing, "Only native frames have variables: %s.", heap->failure);
	if (!heap->is_read)
		return NULL;
	FS_TRY(fs_thread_heap_add(heap, listing->snapshot));
	FS_ARRAY_EACH(note, &heap->visit.heap.notes)
		FS_TRY(fs_listing_note(listing, "%s", *note));
	return NULL;
}

struct fs_error *fs_listing_fill(struct fs_listing *listing)
{
	/* First, as a live process moves on. */
	FS_TRY(add_waits(listing));
	FS_AUTO(lister)
	struct lister lister = { .listing = listing,
				 .request = listing->inspection->request->threads,
				 .table.arena = listing->inspection->arena,
				 .budget = STACKS_BYTES_MAX };
	lister.walk.keeps_registers = lister.request->locals;
	lister.locals = (struct fs_locals){ .table = &lister.table,
					    .remains = listing->remains,
					    .live = listing->proc < 0 ? NULL : &listing->now };
	for (size_t i = 0; i < listing->snapshot->n_threads; i++)
		FS_TRY(add_stack(&lister, i));
	FS_TRY(note_limits(&lister));
	FS_TRY(add_heap(listing));
	for (size_t i = 0; i < listing->snapshot->n_threads; i++)
		if (listing->waiters[i].kernel_stack)
			FS_TRY(fs_thread_add_kernel_frames(&lister.table, listing->waiters[i].kernel_stack,
							   listing->snapshot->threads[i]));
	return fs_frame_table_export(&lister.table, &listing->snapshot->frames, &listing->snapshot->n_frames);
}

struct fs_error *fs_listing_emit(struct fs_listing *listing)
{
	Fs__InspectEvent event = FS__INSPECT_EVENT__INIT;
	event.snapshot = listing->snapshot;
	event.snapshot->notes = listing->notes.items;
	event.snapshot->n_notes = listing->notes.count;
	return fs_inspection_emit(listing->inspection, &event);
}
