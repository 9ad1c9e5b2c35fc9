#include <stdio.h>

#include "agent/runtime/go/internal.h"
#include "common/base/text.h"

static void release(void *state)
{
	struct go *go = state;
	fs_go_program_unref(go->program);
	fs_arena_fini(&go->arena);
	fs_buffer_fini(&go->message);
	fs_array_fini(&go->blocked);
	free(go);
}

static struct fs_error *detect(const struct fs_target *target, const struct fs_space *space, void **state,
			       bool *ret_found)
{
	const struct fs_mapping *code = NULL;
	FS_ARRAY_EACH(mapping, &target->mappings)
		code = mapping->has_bias && mapping->module == target->executable ? mapping : code;
	if (*state && (!code || ((struct go *)*state)->program->module != code->module))
		release(fs_take(*state));
	*ret_found = false;
	struct fs_go_program *program = NULL;
	if (code && !*state)
		FS_TRY(fs_go_program_get(code->module, &program));
	if (program && !(*state = calloc(1, sizeof(struct go)))) {
		fs_go_program_unref(program);
		return &fs_error_nomem;
	}
	struct go *go = *state;
	if (!go || !code)
		return NULL;
	go->program = program ?: go->program;
	go->bias = code->bias;
	go->space = space;
	*ret_found = true;
	return NULL;
}

static bool plan_chain(const void *state, struct fs_chain_plan *ret)
{
	const struct fs_go_program *program = ((const struct go *)state)->program;
	fs_go_plan(&program->binary, &program->landmarks.layout, ret);
	return program->landmarks.has_layout;
}

/* As `go build` names the file: by the package's last part, unless that is a major version. */
static void describe(void *state, const struct fs_target *target FS_UNUSED,
		     struct fs_application *application)
{
	struct fs_go_build build = ((const struct go *)state)->program->binary.build;
	char *last = strrchr(build.package, '/');
	if (last && last[1] == 'v' && last[2] && !last[2 + strspn(last + 2, "0123456789")])
		*last = '\0';
	if (!*application->name && fs_text_is_clean(build.package, sizeof build.package))
		snprintf(application->name, sizeof application->name, "%s", fs_path_name(build.package));
	if (!*application->release && fs_text_is_clean(build.release, sizeof build.release))
		snprintf(application->release, sizeof application->release, "%s", build.release);
}

static const char *find_problem(const void *state)
{
	const struct fs_go_program *program = ((const struct go *)state)->program;
	if (!program->binary.function_count)
		return "this Go program's table of functions has an unknown format, so its stacks are cut "
		       "and its panics "
		       "are not seen; fix: build it with Go 1.19 or later, or run a newer fleetstack";
	if (!program->landmarks.has_layout)
		return "this Go runtime's threads have an unknown layout, so stacks end where they leave a "
		       "goroutine; "
		       "fix: run a newer fleetstack";
	return program->binary.function_data ? NULL
					     : "this version of Go is unknown, so inlined functions are "
					       "shown as their callers; fix: run a newer fleetstack";
}

const struct fs_runtime_ops fs_go_runtime = {
	.name = FS_RUNTIME_GO,
	.detect = detect,
	.release = release,
	.step = fs_go_step,
	.finish = fs_go_finish,
	.plan_chain = plan_chain,
	.describe = describe,
	.find_problem = find_problem,
	.classify = fs_go_classify,
	.mark_machinery = fs_go_mark_machinery,
	.preserve = fs_go_preserve,
	.exits = &fs_go_exits,
};
