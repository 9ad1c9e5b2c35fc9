/*
 * An exception that ends the main program is printed and left in sys.last_value. Then the interpreter is torn
 * down, and only then does the process exit. So it is read where that begins.
 */
#include "agent/runtime/python/internal.h"
#include "common/base/map.h"
#include "common/base/text.h"

enum {
	EXCEPTION_ARGUMENTS = 24,
	/* After an exception's traceback. */
	THEN_CONTEXT = 8,
	THEN_CAUSE = 16,
	THEN_HIDES_CONTEXT = 24,
	TUPLE_ITEMS = 24,
	ARGUMENTS_MAX = 8,
	TRACEBACK_NEXT = 16,
	TRACEBACK_FRAME = 24,
	TRACEBACK_OFFSET = 32,
	FRAME_OBJECT_DATA = 24,
	TRACE_MAX = 1 << 16,
};

static uint64_t code_of(const struct python *python, const struct fs_memory *memory, uint64_t traceback)
{
	uint64_t frame = fs_python_word(memory, traceback, TRACEBACK_FRAME);
	frame = python->layout.minor > 10 ? fs_python_word(memory, frame, FRAME_OBJECT_DATA) : frame;
	return fs_python_word(memory, frame, python->layout.frame.code);
}

/* A test runner or a console sets sys.last_value too, to an exception that one of its functions has caught.
 */
static bool reached_the_top(const struct python *python, const struct fs_memory *memory, uint64_t exception)
{
	static const char *const tops[] = { "<module>", "_run_module_as_main", NULL };
	uint64_t traceback = fs_python_word(memory, exception, python->layout.traceback);
	FS_AUTO(python_code) struct python_code code = { 0 };
	return !fs_python_is_a(memory, traceback, "traceback") || /* the script did not compile */
	       (fs_python_read_code(python, memory, code_of(python, memory, traceback), 0, &code) &&
		fs_matches_any(tops, fs_buffer_text(&code.name)));
}

uint64_t fs_python_find_unhandled(const struct python *python, const struct fs_memory *memory)
{
	const struct python_layout *layout = &python->layout;
	/* The main interpreter follows the newest. */
	uint64_t main = fs_python_word(memory, python->runtime, layout->interpreters + (int32_t)sizeof main);
	uint64_t sys = fs_python_word(memory, main, layout->interpreter.sys);
	uint64_t exception = fs_python_dict_get(layout, memory, sys, "last_value");
	bool is_death =
		fs_python_is_exception(memory, exception) && reached_the_top(python, memory, exception) &&
		!fs_python_dict_get(layout, memory, sys, "ps1"); /* a prompt goes on after an exception */
	return is_death ? exception : 0;
}

static const char *read_message(struct python *python, uint64_t exception)
{
	const struct fs_memory *memory = &python->space->memory;
	uint64_t arguments = fs_python_word(memory, exception, EXCEPTION_ARGUMENTS);
	size_t count = fs_python_is_a(memory, arguments, "tuple")
			       ? fs_python_word(memory, arguments, OBJECT_SIZE)
			       : 0;
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	for (size_t i = 0; i < FS_MIN(count, ARGUMENTS_MAX); i++) {
		uint64_t item = fs_python_word(memory, arguments + i * sizeof item, TUPLE_ITEMS);
		char type[64];
		fs_buffer_puts(&text, i ? ", " : "");
		if (!fs_python_put_value(&python->layout, memory, item, &text))
			fs_buffer_printf(&text, "<%s>",
					 fs_python_type_name(memory, item, type, sizeof type) ? type : "?");
	}
	return fs_arena_strdup(&python->arena, fs_buffer_text(&text)) ?: "";
}

/* NULL if it cannot be read. A recursion asks the same again and again. */
static const struct fs_site *read_site(struct python *python, uint64_t traceback, struct fs_map *known)
{
	const struct fs_memory *memory = &python->space->memory;
	int64_t key[] = { (int64_t)code_of(python, memory, traceback),
			  (int32_t)fs_python_word(memory, traceback, TRACEBACK_OFFSET) };
	const struct fs_site **site = fs_map_put(known, key, sizeof key, sizeof(void *), NULL);
	FS_AUTO(python_code) struct python_code code = { 0 };
	if (!site || *site || !fs_python_read_code(python, memory, (uint64_t)key[0], key[1], &code))
		return site ? *site : NULL;
	struct fs_script_place place = { FS_RUNTIME_PYTHON, fs_buffer_text(&code.name),
					 fs_buffer_text(&code.file), code.line };
	uint32_t flags = fs_python_is_standard_library(place.file) ? FS_FRAME_MACHINERY : 0;
	if (fs_failed(fs_script_site(&python->arena, &place, flags, site)))
		*site = NULL;
	return *site;
}

/* Python's list starts at the outermost frame, so one that cannot be read to its end lacks the throw. */
static void read_trace(struct python *python, uint64_t exception, struct fs_exception *out)
{
	const struct fs_memory *memory = &python->space->memory;
	FS_AUTO(array) FS_ARRAY(const struct fs_site *) sites = { 0 };
	FS_AUTO(map) struct fs_map known = { 0 };
	uint64_t at = fs_python_word(memory, exception, python->layout.traceback);
	for (at = fs_python_is_a(memory, at, "traceback") ? at : 0; at;
	     at = fs_python_word(memory, at, TRACEBACK_NEXT)) {
		const struct fs_site *site = read_site(python, at, &known);
		if (!site || sites.count == TRACE_MAX || !fs_array_push(&sites, site))
			return;
	}
	struct fs_step *steps;
	if (!sites.count || !(out->trace = FS_ARENA_NEW(&python->arena, steps, sites.count)))
		return;
	while (sites.count)
		steps[out->trace_count++].site = sites.items[--sites.count];
}

static uint64_t inner_of(const struct python *python, uint64_t exception)
{
	const struct fs_memory *memory = &python->space->memory;
	int32_t at = python->layout.traceback;
	uint64_t cause = fs_python_word(memory, exception, at + THEN_CAUSE);
	if (fs_python_is_exception(memory, cause))
		return cause;
	return fs_python_word(memory, exception, at + THEN_HIDES_CONTEXT) & 0xff
		       ? 0
		       : fs_python_word(memory, exception, at + THEN_CONTEXT);
}

size_t fs_python_read_exceptions(struct python *python, uint64_t address)
{
	const struct fs_memory *memory = &python->space->memory;
	char type[256];
	unsigned count = 0;
	for (; count < EXCEPTIONS_MAX && fs_python_is_exception(memory, address) &&
	       fs_python_type_name(memory, address, type, sizeof type);
	     count++, address = inner_of(python, address)) {
		python->exceptions[count] =
			(struct fs_exception){ fs_arena_strdup(&python->arena, type) ?: "",
					       read_message(python, address), .depth = count };
		read_trace(python, address, &python->exceptions[count]);
	}
	return count;
}

const char *fs_python_classify(void *state, const struct fs_death *death)
{
	struct python *python = state;
	if (!python->is_known || !fs_exit_is_of(&death->exit, FS_RUNTIME_PYTHON))
		return NULL;
	size_t count =
		fs_python_read_exceptions(python, fs_python_find_unhandled(python, &python->space->memory));
	if (death->findings)
		*death->findings =
			(struct fs_findings){ .exceptions = python->exceptions, .exception_count = count };
	return count && fs_equal(python->exceptions->type, "RecursionError") ? FS_STACK_OVERFLOW
									     : FS_UNHANDLED_EXCEPTION;
}

static bool is_program(const struct fs_elf *executable)
{
	FS_AUTO(buffer) struct fs_buffer names = { 0 };
	size_t size = FS_MIN(executable->parts[FS_ELF_DYNSTR].size, FS_MIB);
	uint8_t *room = fs_buffer_extend(&names, size);
	return room && fs_elf_read_part(executable, FS_ELF_DYNSTR, 0, room, size) &&
	       memmem(room, size, *fs_python_symbols, strlen(*fs_python_symbols) + 1);
}

static size_t find_tripwires(void *state, const struct fs_exit_scene *scene FS_UNUSED,
			     struct fs_tripwire ret[static FS_TRIPWIRES_MAX])
{
	const struct python *python = state;
	ret[0] = (struct fs_tripwire){ .address = python->finalize, .threads = FS_FIRST_THREAD };
	return python->is_known && python->finalize;
}

static enum fs_pass_verdict on_pass(void *state, const struct fs_exit_scene *scene,
				    unsigned tripwire FS_UNUSED, uint64_t *note)
{
	*note = fs_python_find_unhandled(state, scene->memory);
	return *note ? FS_PASS_DOOMED : FS_PASS_CLEARS;
}

/* 120: it could not flush its output either. */
static int judge(void *state FS_UNUSED, const struct fs_exit_scene *scene FS_UNUSED, int status,
		 const struct fs_pass *passes, size_t pass_count)
{
	return (status == 1 || status == 120) && pass_count && passes[0].note ? 0 : FS_EXIT_ORDINARY;
}

const struct fs_exit_ops fs_python_exits = {
	.is_program = is_program,
	.libraries = (const char *const[]){ "libpython3*", NULL },
	.find_tripwires = find_tripwires,
	.on_pass = on_pass,
	.judge = judge,
};
