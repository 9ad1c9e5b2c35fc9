/* The order of a reading, and whether its moment was a good one. */
#include "agent/runtime/native/malloc/malloc.h"

#include <inttypes.h>

#include "agent/runtime/native/malloc/reader.h"
#include "agent/runtime/native/malloc/thread_x86_64.h"

/* The allocator's functions, most of which have no symbol, lie within this of malloc itself. */
#define CODE_BELOW (18 * FS_KIB)
#define CODE_ABOVE (10 * FS_KIB)

enum {
	/* A busy program may always have some thread in malloc. Most such moments are good enough. */
	SHY_TRIES_MAX = 8,
	/* A fault that stays is damage. */
	SAME_FAULTS_MAX = 8,
	FAULTY_TRIES_MAX = 40,
};

static void close_reader(void *state)
{
	struct fs_malloc *reader = state;
	fs_pages_close(&reader->pages);
	fs_array_fini(&reader->standing_notes);
	fs_array_fini(&reader->images);
	fs_array_fini(&reader->arenas);
	fs_array_fini(&reader->regions);
	fs_array_fini(&reader->tcaches);
	fs_spans_fini(&reader->anonymous);
	fs_spans_fini(&reader->constants);
	fs_spans_fini(&reader->owned);
	fs_spans_fini(&reader->strays);
	fs_column_fini(&reader->cached);
	fs_map_fini(&reader->vtables);
	free(reader);
}

static struct fs_error *open_reader(const struct fs_heap_subject *subject, struct fs_heap *heap, void **ret)
{
	struct fs_malloc *reader = calloc(1, sizeof *reader);
	FS_NEED(reader);
	reader->subject = subject;
	reader->heap = heap;
	fs_pages_open(&reader->pages, &subject->memory, subject->proc);
	reader->window.memory = &reader->pages.memory;
	struct fs_error *error =
		fs_malloc_list_images(reader) ?: fs_malloc_discover(reader) ?: fs_malloc_add_classes(reader);
	if (error)
		close_reader(reader);
	else
		*ret = reader;
	return error;
}

static struct fs_error *rehearse(void *state, int64_t *ret_duration)
{
	struct fs_malloc *reader = state;
	reader->shy_tries = reader->faulty_tries = reader->same_faults = 0;
	return reader->subject->proc < 0 ? NULL : fs_malloc_rehearse(reader, ret_duration);
}

static struct fs_error *bad_moment(void)
{
	return fs_error_new(FS_UNAVAILABLE, "a thread is inside malloc");
}

static struct fs_error *shy_away(struct fs_malloc *reader)
{
	return reader->subject->may_retry && reader->shy_tries++ < SHY_TRIES_MAX ? bad_moment() : NULL;
}

static struct fs_error *check_moment(void *state)
{
	struct fs_malloc *reader = state;
	reader->is_locked = fs_malloc_is_locked(reader);
	return reader->is_locked ? shy_away(reader) : NULL;
}

static bool any_runs_in(const struct fs_malloc *reader, uint64_t start, uint64_t end)
{
	for (size_t i = 0; i < reader->subject->thread_count; i++) {
		const struct user_regs_struct *registers = reader->subject->threads[i].registers;
		if (registers && !fs_thread_waits(registers) &&
		    fs_registers_from_ptrace(registers).value[FS_REGISTER_IP] - start < end - start)
			return true;
	}
	return false;
}

/* A program with one thread takes no lock, and neither does a thread's own cache. */
static bool runs_malloc(const struct fs_malloc *reader)
{
	return reader->malloc_function && any_runs_in(reader, reader->malloc_function - CODE_BELOW,
						      reader->malloc_function + CODE_ABOVE);
}

static bool may_be_passing(const struct fs_malloc *reader)
{
	const struct fs_malloc_image *library = fs_malloc_image_at(reader, reader->main_arena);
	if (!reader->fault || !reader->subject->may_retry || reader->faulty_tries >= FAULTY_TRIES_MAX ||
	    (reader->fault == reader->last_fault && reader->same_faults >= SAME_FAULTS_MAX))
		return false;
	bool is_busy = reader->is_locked || (library && any_runs_in(reader, library->start, library->end));
	for (size_t i = 0; i < reader->subject->thread_count; i++)
		is_busy |= !reader->subject->threads[i].registers;
	return is_busy;
}

static struct fs_error *check_faults(struct fs_malloc *reader)
{
	if (!may_be_passing(reader))
		return NULL;
	reader->same_faults = reader->fault == reader->last_fault ? reader->same_faults + 1 : 1;
	reader->last_fault = reader->fault;
	reader->faulty_tries++;
	return bad_moment();
}

static struct fs_error *describe(struct fs_malloc *reader)
{
	struct fs_heap *heap = reader->heap;
	FS_NEED(heap->description = fs_arena_printf(
			&heap->arena, "glibc%s%s malloc, %zu arena%s", *reader->version ? " " : "",
			reader->version, reader->arenas.count, reader->arenas.count == 1 ? "" : "s"));
	FS_ARRAY_EACH(note, &reader->standing_notes)
		FS_TRY(fs_heap_say(heap, &heap->notes, "%s", *note));
	if (reader->is_locked || runs_malloc(reader))
		FS_TRY(fs_heap_say(
			heap, &heap->notes,
			"A thread was inside malloc or free. The blocks that it was working on may "
			"be miscounted, or look leaked."));
	return NULL;
}

static struct fs_error *read_heap(void *state)
{
	struct fs_malloc *reader = state;
	if (reader->heap->depth == FS_HEAP_NOTHING)
		return NULL;
	if (runs_malloc(reader))
		FS_TRY(shy_away(reader));
	FS_TRY(fs_malloc_survey(reader));
	FS_TRY(check_faults(reader));
	FS_ARRAY_EACH(region, &reader->regions) {
		if (fs_heap_wants(reader->heap, region->start, region->end))
			FS_TRY(fs_malloc_walk(reader, region));
		FS_TRY(check_faults(reader));
	}
	FS_TRY(describe(reader));
	return reader->heap->depth == FS_HEAP_GRAPH ? fs_malloc_add_roots(reader) : NULL;
}

static void put_field(void *state FS_UNUSED, uint32_t object FS_UNUSED, uint32_t word, struct fs_buffer *out)
{
	if (word != FS_NO_FIELD)
		fs_buffer_printf(out, "+0x%" PRIx64, (uint64_t)word * FS_WORD);
}

const struct fs_heap_ops fs_malloc_heap = {
	.is_conservative = true,
	.open = open_reader,
	.close = close_reader,
	.rehearse = rehearse,
	.check_moment = check_moment,
	.read = read_heap,
	.show = fs_malloc_show,
	.put_field = put_field,
	.explain = fs_malloc_explain,
};
