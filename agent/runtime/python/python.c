#include "agent/runtime/python/internal.h"
#include "common/base/clock.h"
#include "common/base/text.h"

/* The process is held meanwhile, and so is the tracer. */
#define KEEPING_TIME (500 * FS_MILLISECOND)

static void release(void *state)
{
	struct python *python = state;
	fs_module_unref(python->module);
	fs_arena_fini(&python->arena);
	free(python);
}

static struct fs_error *detect(const struct fs_target *target, const struct fs_space *space, void **state,
			       bool *ret_found)
{
	struct fs_binary binary;
	*ret_found = fs_binary_in_target(target, fs_python_files, fs_python_symbols, &binary);
	if (!*ret_found)
		return NULL;
	struct python *python = *state;
	if (!python || python->module != binary.mapping->module || python->bias != binary.mapping->bias) {
		if (python)
			release(python);
		FS_NEED(*state = python = calloc(1, sizeof *python));
		python->module = fs_module_ref(binary.mapping->module);
		python->bias = binary.mapping->bias;
		fs_python_identify(python, &binary);
	}
	python->space = space;
	space->claim(space->context);
	return NULL;
}

/* The script, or the module after -m; NULL if there is neither. */
static const char *find_script(const struct fs_region *line)
{
	size_t position = 0;
	fs_command_word(line, &position);
	for (const char *word; (word = fs_command_word(line, &position));) {
		if (*word != '-')
			return word;
		if (fs_equal(word, "--check-hash-based-pycs"))
			fs_command_word(line, &position);
		const char *option = word[1] == '-' ? NULL : strpbrk(word, "cmWX");
		const char *value = option && !option[1] ? fs_command_word(line, &position)
				    : option		 ? option + 1
							 : NULL;
		if (!word[1] || (option && (*option == 'c' || *option == 'm')))
			return option && *option == 'm' ? value : NULL;
	}
	return NULL;
}

static void describe(void *state, const struct fs_target *target, struct fs_application *application)
{
	const struct python *python = state;
	if (!strstr(target->program, "python"))
		return;
	const char *script = find_script(&python->space->command_line);
	if (script)
		fs_name_after_script(script, ".py", application);
	application->is_hosted = true;
}

static const char *find_problem(const void *state)
{
	const struct python *python = state;
	uint64_t word;
	if (!python->is_known)
		return "this version or build of Python is unknown, so its stacks have native frames only "
		       "and its "
		       "exceptions go unseen; fix: run CPython 3.10 to 3.13 with the GIL, or a newer "
		       "fleetstack";
	if (python->space->runs &&
	    !fs_memory_read(&python->space->memory, python->runtime, &word, sizeof word))
		return "the memory of a Python process cannot be read, so its frames have no names; fix: run "
		       "as "
		       "root, or with CAP_SYS_PTRACE";
	return NULL;
}

static bool is_machinery(const void *state, const struct fs_site *site)
{
	static const char *const callers[] = { "libffi*.so*", "_ctypes*.so", "_cffi_backend*.so", NULL };
	const struct python *python = state;
	if (fs_equal(site->frame->runtime, FS_RUNTIME_PYTHON))
		return fs_python_is_standard_library(site->frame->file);
	return site->module == python->module || fs_matches_any(callers, site->frame->module);
}

static void mark_machinery(void *state, struct fs_walk *walk)
{
	struct python *python = state;
	fs_script_mark_machinery(walk, &python->arena, python, is_machinery);
}

static void preserve(const struct fs_dying *dying, const struct fs_keeping *keeping)
{
	struct fs_binary binary;
	if (!fs_binary_in_dying(dying, fs_python_files, fs_python_symbols, &binary))
		return;
	keeping->space->claim(keeping->space->context);
	struct python python = { .space = keeping->space };
	fs_python_identify(&python, &binary);
	int64_t deadline = fs_clock_work() + KEEPING_TIME;
	for (size_t i = 0; i < keeping->address_count && fs_clock_work() < deadline; i++)
		fs_python_keep_thread(&python, keeping->thread_pointers[i], deadline);
	if (python.is_known && fs_exit_is_of(&dying->exit, FS_RUNTIME_PYTHON))
		fs_python_read_exceptions(&python,
					  fs_python_find_unhandled(&python, &keeping->space->memory));
	fs_arena_fini(&python.arena);
}

const struct fs_runtime_ops fs_python_runtime = {
	.name = FS_RUNTIME_PYTHON,
	.detect = detect,
	.release = release,
	.plan_chain = fs_python_plan,
	.finish = fs_python_finish,
	.describe = describe,
	.find_problem = find_problem,
	.mark_machinery = mark_machinery,
	.classify = fs_python_classify,
	.preserve = preserve,
	.exits = &fs_python_exits,
};
