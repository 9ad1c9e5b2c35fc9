/* Roots: all of a process that may hold a pointer, but for malloc's own memory and the dead part of each
 * stack. */
#include <inttypes.h>

#include "agent/runtime/native/malloc/reader.h"
#include "agent/runtime/native/malloc/thread_x86_64.h"
#include "common/base/text.h"

/* Nothing marks the end of a signal's or a coroutine's stack. */
#define OTHER_STACK_MAX (256 * FS_KIB)

struct rooting {
	struct fs_malloc *reader;
	struct fs_spans claimed; /* what is not left for the last, nameless search */
};

static void fs_cleanup_rooting(struct rooting *rooting)
{
	fs_spans_fini(&rooting->claimed);
}

/* `context` is the pattern of the root, with the stack pointer if it is of a stack. */
static struct fs_error *add_root(struct fs_malloc *reader, void *context, uint64_t slot, uint64_t target)
{
	struct fs_heap *heap = reader->heap;
	struct fs_heap_root root = *(const struct fs_heap_root *)context;
	/* The bins and the top point at headers, each of which is also the last word of a block. */
	if (slot - reader->main_arena < sizeof(struct fs_arena_record))
		return NULL;
	root.slot = slot;
	root.target = target;
	root.sp = root.sp ? FS_MAX(root.sp, slot) : 0;
	/* A variable's first member; but a stack's outermost slot, as deeper ones are copies or stale. */
	uint64_t order =
		root.rank == FS_SOURCE_STACK ? reader->subject->threads[root.thread].stack_end - slot : slot;
	root.order = (uint32_t)(order / FS_WORD);
	FS_AFFORD(&heap->allowance,
		  2 * heap->roots.count * sizeof root < heap->allowance.limit - heap->allowance.used);
	FS_NEED(fs_array_push(&heap->roots, root));
	return NULL;
}

static struct fs_heap_root pattern(enum fs_malloc_source source, uint32_t thread, uint64_t sp)
{
	static const char *const kinds[] = {
		"global", "thread-local", "stack", "register", "stack", "memory"
	};
	return (struct fs_heap_root){ .kind = kinds[source],
				      .thread = thread,
				      .sp = sp,
				      .is_guess = source >= FS_SOURCE_OTHER_STACK,
				      .rank = source };
}

static struct fs_error *claim(struct rooting *rooting, struct fs_span span, struct fs_heap_root root)
{
	FS_NEED(fs_spans_add(&rooting->claimed, span.start, span.end));
	return fs_malloc_scan(rooting->reader, span, add_root, &root);
}

/* Adds what the scans since the last call could not read. */
static struct fs_error *note_gap(struct fs_malloc *reader, const char *what, const char *name)
{
	uint64_t bytes = reader->unread_bytes;
	reader->unread_bytes = 0;
	return bytes ? fs_heap_say(reader->heap, &reader->heap->gaps, "%" PRIu64 " bytes of %s%s", bytes,
				   what, name)
		     : NULL;
}

static struct fs_error *add_other_stack(struct fs_malloc *reader, uint32_t thread, uint64_t sp)
{
	const struct fs_proc_mapping *mapping = fs_malloc_mapping_at(reader, sp);
	if (!mapping || (!fs_malloc_is_plain_memory(mapping) && !fs_malloc_image_at(reader, sp)))
		return NULL;
	struct fs_span span = { FS_MAX(sp - FS_LEAF_SCRATCH, mapping->start),
				FS_MIN(sp + OTHER_STACK_MAX, mapping->end) },
		       outside = { 0 };
	struct fs_heap_root root = pattern(FS_SOURCE_OTHER_STACK, thread, sp);
	uint32_t block = fs_heap_find(reader->heap, sp);
	if (block != FS_NO_OBJECT) {
		uint64_t start = reader->heap->objects.items[block].address;
		outside = (struct fs_span){ FS_MAX(span.start, start),
					    start + fs_heap_size(reader->heap, block) };
		root.is_guess = false;
	} else if (!fs_spans_next_outside(&reader->owned, &span, &outside)) {
		return NULL;
	}
	return fs_malloc_scan(reader, outside, add_root, &root);
}

static struct fs_error *add_thread(struct rooting *rooting, uint32_t position)
{
	struct fs_malloc *reader = rooting->reader;
	const struct fs_heap_thread *thread = &reader->subject->threads[position];
	if (!thread->registers)
		return fs_heap_say(reader->heap, &reader->heap->gaps,
				   "the registers of thread %d, which would not stop", thread->tid);
	struct fs_registers registers = fs_registers_from_ptrace(thread->registers);
	uint64_t sp = registers.value[FS_REGISTER_SP];
	struct fs_heap_root root = pattern(FS_SOURCE_REGISTER, position, sp);
	for (; root.own[0] < FS_REGISTER_COUNT; root.own[0]++)
		if (fs_spans_has(&reader->owned, registers.value[root.own[0]]))
			FS_TRY(add_root(reader, &root, 0, registers.value[root.own[0]]));

	struct fs_span storage = fs_malloc_thread_storage(reader, thread),
		       stack = { thread->sp, thread->stack_end };
	FS_TRY(claim(rooting, storage, pattern(FS_SOURCE_THREAD_LOCAL, position, 0)));
	const struct fs_proc_mapping *home = fs_malloc_mapping_at(reader, stack.start);
	bool is_first = home && fs_equal(home->path, "[stack]"),
	     is_home = sp >= stack.start && sp < stack.end;
	uint64_t floor = is_first ? home->start : fs_malloc_stack_floor(reader, thread);
	if (storage.start > stack.start && storage.start < stack.end)
		stack.end = storage.start;
	stack.start = FS_MAX(stack.start, floor);
	if (!is_home)
		FS_TRY(add_other_stack(reader, position, sp));
	if (floor)
		FS_NEED(fs_spans_add(&rooting->claimed, floor, stack.start));
	if (!floor && !is_home)
		return NULL;
	return claim(rooting, stack, pattern(FS_SOURCE_STACK, position, is_home ? sp : 1));
}

/* To read a device may have effects, and a file on disk may be huge or far away. */
bool fs_malloc_is_plain_memory(const struct fs_proc_mapping *mapping)
{
	static const char *const in_memory[] = { "\\[stack]", "\\[anon_shmem:*", "/dev/zero", "/dev/shm/*",
						 "/memfd:*",  "/SYSV*",		 NULL };
	return mapping->readable && (fs_malloc_is_anonymous(mapping) ||
				     (mapping->writable && fs_matches_any(in_memory, mapping->path)));
}

static struct fs_error *add_rest(struct rooting *rooting)
{
	struct fs_malloc *reader = rooting->reader;
	struct fs_heap_root root = pattern(FS_SOURCE_MEMORY, FS_NO_THREAD, 0);
	FS_ARRAY_EACH(span, &reader->owned.all)
		FS_NEED(fs_spans_add(&rooting->claimed, span->start, span->end));
	fs_spans_seal(&rooting->claimed);
	FS_ARRAY_EACH(span, &reader->strays.all)
		FS_TRY(fs_malloc_scan(reader, *span, add_root, &root));
	FS_ARRAY_EACH(mapping, reader->mappings) {
		struct fs_span rest = { mapping->start, mapping->end }, part;
		/* The dynamic linker allocates from the rest of its last page. */
		bool is_read = fs_malloc_is_plain_memory(mapping) ||
			       (mapping->writable && fs_malloc_image_at(reader, mapping->end - FS_PAGE));
		while (is_read && fs_spans_next_outside(&rooting->claimed, &rest, &part))
			FS_TRY(fs_malloc_scan(reader, part, add_root, &root));
		if (!is_read && mapping->writable && !fs_malloc_image_at(reader, mapping->start))
			FS_TRY(fs_heap_say(
				reader->heap, &reader->heap->gaps,
				"the writable mapping of %s, as files and devices are not searched",
				mapping->path));
	}
	return note_gap(reader, "other memory",
			reader->subject->proc < 0
				? " that are not in the core: never written, or excluded from it"
				: "");
}

struct fs_error *fs_malloc_add_roots(struct fs_malloc *reader)
{
	FS_AUTO(rooting) struct rooting rooting = { .reader = reader };
	if (reader->heap->is_partial)
		FS_TRY(fs_heap_say(reader->heap, &reader->heap->gaps, "the damaged part of the heap"));
	FS_TRY(note_gap(reader, "blocks", ""));
	FS_ARRAY_EACH(image, &reader->images) {
		FS_TRY(claim(&rooting, image->data, pattern(FS_SOURCE_GLOBAL, FS_NO_THREAD, 0)));
		FS_TRY(note_gap(reader, "the data of ", image->module->name));
	}
	for (uint32_t thread = 0; thread < reader->subject->thread_count; thread++)
		FS_TRY(add_thread(&rooting, thread));
	FS_TRY(note_gap(reader, "stacks", ""));
	return add_rest(&rooting);
}
