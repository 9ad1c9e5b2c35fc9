#include "agent/runtime/dotnet/heap/reader.h"

#include "agent/runtime/dotnet/heap/heap.h"
#include "common/base/file.h"
#include "common/base/text.h"

enum {
	/* A DAC that keeps crashing is asked only for what is essential. */
	STARTS_MAX = 8
};

static size_t read_from_file(struct reader *reader, uint64_t address, uint8_t *out, size_t size)
{
	const struct fs_space *space = reader->subject->space;
	const struct fs_proc_mapping *mapping = fs_space_find(space, address, 0);
	bool is_new = false;
	int *fd = mapping && !mapping->writable && fs_dotnet_is_file(mapping)
			  ? fs_map_put(&reader->files, mapping->path, strlen(mapping->path), sizeof *fd,
				       &is_new)
			  : NULL;
	if (fd && is_new)
		*fd = space->open_mapped(space->context, mapping);
	ssize_t count = fd ? pread(*fd, out, size, (off_t)(mapping->offset + (address - mapping->start))) : 0;
	if (count <= 0)
		return 0;
	memset(out + count, 0, size - (size_t)count);
	return size;
}

/* A core leaves out the pages that an assembly's file has. */
static bool read_core(const void *context, uint64_t address, void *out, size_t size)
{
	struct reader *reader = (struct reader *)context;
	const struct fs_memory *dumped = &reader->subject->memory;
	if (fs_memory_read(dumped, address, out, size))
		return true;
	for (size_t done = 0, part = 0; done < size; done += part) {
		part = FS_MIN(size - done, FS_DAC_PAGE - (address + done) % FS_DAC_PAGE);
		if (!fs_memory_read(dumped, address + done, (uint8_t *)out + done, part) &&
		    !read_from_file(reader, address + done, (uint8_t *)out + done, part))
			return false;
	}
	return true;
}

static void close_reader(void *state)
{
	struct reader *reader = state;
	fs_dac_close(&reader->dac);
	fs_cleanup_fd(&reader->dac.library);
	FS_MAP_EACH(int, fd, &reader->files)
		fs_cleanup_fd(fd);
	fs_map_fini(&reader->files);
	fs_map_fini(&reader->shapes);
	fs_map_fini(&reader->names);
	fs_map_fini(&reader->fields);
	fs_array_fini(&reader->segments);
	fs_array_fini(&reader->holes);
	fs_array_fini(&reader->roots);
	free(reader);
}

static struct fs_error *open_reader(const struct fs_heap_subject *subject, struct fs_heap *heap, void **ret)
{
	FS_AUTO(fd) int library = -1;
	uint64_t runtime = 0;
	FS_TRY(fs_dac_find(subject, &library, &runtime));
	struct reader *reader = calloc(1, sizeof *reader);
	FS_NEED(reader);
	reader->subject = subject;
	reader->heap = heap;
	reader->memory = subject->proc < 0 ? (struct fs_memory){ .read = read_core, .context = reader }
					   : subject->memory;
	reader->window.memory = &reader->memory;
	reader->dac = (struct fs_dac){ fs_take_fd(&library), runtime, reader->memory,
				       .deadline = &subject->deadline };
	*ret = reader;
	return NULL;
}

bool fs_reader_try(struct reader *reader, const struct fs_dac_request *request)
{
	bool may_ask = fs_clock_boot() < reader->subject->deadline &&
		       (reader->dac.helper.pid || reader->dac.starts < STARTS_MAX);
	if (may_ask && !fs_failed(fs_dac_ask(&reader->dac, request)))
		return !reader->dac.has_failed;
	fs_buffer_truncate(&reader->dac.answer, 0);
	return false;
}

struct fs_error *fs_reader_check_time(const struct reader *reader)
{
	return fs_clock_boot() < reader->subject->deadline ? NULL
							   : fs_error_new(FS_TIMEOUT, "the pause is over");
}

struct fs_dac_request fs_reader_thread_request(const struct reader *reader, enum fs_dac_verb verb,
					       size_t thread)
{
	const struct fs_heap_thread *held = &reader->subject->threads[thread];
	return (struct fs_dac_request){ verb, (uint32_t)held->inner_tid, .stack_start = held->sp,
					.stack_end = held->stack_end, .registers = *held->registers };
}

static struct fs_error *read_heap(void *state)
{
	struct reader *reader = state;
	struct fs_heap *heap = reader->heap;
	const struct fs_dac_globals *globals = &reader->globals;
	unsigned version = process_of(reader)->file.version;
	FS_NEED(heap->description =
			globals->is_server
				? fs_arena_printf(&heap->arena, ".NET %u, server GC with %u heap%s", version,
						  globals->heap_count, globals->heap_count == 1 ? "" : "s")
				: fs_arena_printf(&heap->arena, ".NET %u, workstation GC", version));
	if (heap->depth != FS_HEAP_GRAPH)
		return fs_walk_heap(reader);
	FS_TRY(fs_roots_read(reader));
	FS_TRY(fs_walk_heap(reader));
	return fs_roots_add_frozen(reader);
}

/* The runtime makes these as it starts, as it could not when they are needed. */
static bool is_reserve(const struct fs_exception *exception)
{
	static const char *const types[] = { "System.OutOfMemoryException", "System.StackOverflowException",
					     "System.ExecutionEngineException", NULL };
	return !*exception->message && !exception->trace_count && fs_matches_any(types, exception->type);
}

static void read_exception(void *state, uint32_t object, struct fs_findings *ret)
{
	const struct reader *reader = state;
	struct dotnet *process = process_of(reader);
	fs_dotnet_read_exceptions(process, reader->heap->objects.items[object].address);
	if (process->exceptions.count && !is_reserve(process->exceptions.items))
		*ret = (struct fs_findings){ .exceptions = process->exceptions.items,
					     .exception_count = process->exceptions.count };
}

static struct fs_error *name_type(void *state, uint32_t type)
{
	struct reader *reader = state;
	const char *name = fs_type_name(reader, reader->heap->types.items[type].key);
	reader->heap->types.items[type].name = name;
	return NULL;
}

const struct fs_heap_ops fs_dotnet_heap = {
	.helper_name = FS_DAC_HELPER_NAME,
	.serve = fs_dac_serve,
	.open = open_reader,
	.close = close_reader,
	.rehearse = fs_walk_rehearse,
	.check_moment = fs_walk_check_moment,
	.read = read_heap,
	.show = fs_values_show,
	.read_exception = read_exception,
	.read_variables = fs_variables_read,
	.read_awaits = fs_awaits_read,
	.name_type = name_type,
	.put_field = fs_fields_put_path,
	.explain = fs_roots_explain,
	.respell = fs_type_respell,
};
