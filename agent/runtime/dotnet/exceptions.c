#include "agent/runtime/dotnet/assembly/names.h"
#include "agent/runtime/dotnet/internal.h"

enum {
	WORD = sizeof(uint64_t),
	/* Offsets into an exception, and into an array. */
	MESSAGE = 16,
	INNER = 32,
	TRACE = 48,
	LENGTH = 8,
	ELEMENTS = 16,
	TRACE_ENTRIES = 32,
	POINTS_INSIDE = 2, /* of an entry: its address is no return address */
	EXCEPTIONS_MAX = 16,
	TRACE_MAX = 1024,
};

struct trace_entry {
	uint64_t address, sp, method;
	uint32_t flags;
};

uint64_t fs_dotnet_current_exception(struct dotnet *process, pid_t inner_tid)
{
	const struct fs_memory *memory = &process->space->memory;
	if (!process->layout)
		return 0;
	process->threads = process->threads
				   ?: fs_threads_find_entry(memory, process->layout,
							    process->file.globals + process->bias, inner_tid);
	return process->threads ? fs_threads_exception(memory, process->layout, process->threads, inner_tid)
				: 0;
}

bool fs_dotnet_put_type(struct dotnet *process, uint64_t type, struct fs_buffer *out)
{
	struct fs_type_record record;
	if (!process->layout || !fs_type_record_read(&process->space->memory, process->layout, type, &record))
		return false;
	const struct loaded *home = fs_dotnet_assembly_of(process, &record, fs_clock_boot());
	return home && fs_assembly_put_type(home->image->assembly, record.row, out);
}

/* A function of the runtime's has a method, but no managed code. */
static const struct fs_site *site_of(struct dotnet *process, const struct trace_entry *entry)
{
	uint64_t inside = entry->address - !(entry->flags & POINTS_INSIDE);
	int64_t now = fs_clock_boot();
	struct code code = fs_dotnet_code_at(process, fs_target_find(process->target, inside), inside, now);
	struct part *part;
	if (code.part)
		return code.site;
	if (!FS_ARENA_NEW(&process->arena, part, 1))
		return NULL;
	part->jitted.method = entry->method;
	return fs_dotnet_name_jitted(process, part, now) ? &part->site : NULL;
}

static void read_trace(struct dotnet *process, uint64_t object, struct fs_exception *out)
{
	const struct fs_memory *memory = &process->space->memory;
	uint64_t array = fs_memory_word(memory, object + TRACE, WORD);
	if (fs_object_element_size(memory, array) == WORD) /* the rest keeps dynamic methods alive */
		array = fs_memory_word(memory, array + ELEMENTS, WORD);
	if (fs_object_element_size(memory, array) != 1)
		return;
	uint64_t count = fs_memory_word(memory, array + ELEMENTS, sizeof(uint32_t));
	struct fs_step *steps;
	struct trace_entry entry;
	if (count * sizeof entry > fs_memory_word(memory, array + LENGTH, sizeof(uint32_t)) ||
	    !FS_ARENA_NEW(&process->arena, steps, FS_MIN(count, TRACE_MAX)))
		return;
	out->trace = steps;
	for (size_t i = 0; i < FS_MIN(count, TRACE_MAX); i++) {
		if (!fs_memory_read(memory, array + TRACE_ENTRIES + i * sizeof entry, &entry, sizeof entry) ||
		    !(steps[i].site = site_of(process, &entry)))
			break;
		steps[i].address = entry.address;
		steps[i].depth = (uint32_t)out->trace_count++;
	}
	out->is_trace_cut = out->trace_count < count;
}

static bool add(struct dotnet *process, uint64_t object, unsigned depth)
{
	const struct fs_memory *memory = &process->space->memory;
	FS_AUTO(buffer) struct fs_buffer type = { 0 };
	FS_AUTO(buffer) struct fs_buffer message = { 0 };
	bool is_named = fs_dotnet_put_type(process, fs_object_type(memory, object), &type);
	fs_object_put_string(memory, fs_memory_word(memory, object + MESSAGE, WORD), &message);
	struct fs_exception exception = {
		fs_arena_strdup(&process->arena, is_named ? fs_buffer_text(&type) : "[unknown type]"),
		fs_arena_strdup(&process->arena, fs_buffer_text(&message)), .depth = depth
	};
	read_trace(process, object, &exception);
	return exception.type && exception.message && fs_array_push(&process->exceptions, exception);
}

/* An AggregateException keeps an array in its first field, which starts with the inner exception. */
static size_t list_inner(const struct fs_memory *memory, uint64_t object, uint64_t out[static EXCEPTIONS_MAX])
{
	out[0] = fs_memory_word(memory, object + INNER, WORD);
	uint64_t array = fs_memory_word(memory, object + fs_exception_own_size(memory, object), WORD);
	if (!out[0] || fs_object_element_size(memory, array) != WORD ||
	    fs_memory_word(memory, array + ELEMENTS, WORD) != out[0])
		return out[0] != 0;
	size_t length = fs_memory_word(memory, array + LENGTH, sizeof(uint32_t)),
	       count = FS_MIN(length, EXCEPTIONS_MAX);
	return fs_memory_read(memory, array + ELEMENTS, out, count * WORD) ? count : 0;
}

void fs_dotnet_read_exceptions(struct dotnet *process, uint64_t outermost)
{
	const struct fs_memory *memory = &process->space->memory;
	struct {
		uint64_t object;
		unsigned depth;
	} pending[EXCEPTIONS_MAX * EXCEPTIONS_MAX + 1] = { { outermost, 0 } };
	process->exceptions.count = 0;
	for (size_t count = 1; count && process->exceptions.count < EXCEPTIONS_MAX;) {
		uint64_t object = pending[--count].object, inner[EXCEPTIONS_MAX];
		unsigned depth = pending[count].depth;
		if (!fs_exception_own_size(memory, object) || !add(process, object, depth))
			continue;
		for (size_t i = list_inner(memory, object, inner); i--; count++) {
			pending[count].object = inner[i];
			pending[count].depth = depth + 1;
		}
	}
}
