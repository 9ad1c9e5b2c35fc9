#include "agent/runtime/node/internal.h"
#include "common/base/clock.h"

#define FIX_NAMES                                                                                            \
	"fix: start it with NODE_OPTIONS='--perf-basic-prof-only-functions "                                 \
	"--interpreted-frames-native-stack'"

void fs_node_forget(struct node *node)
{
	if (node->map)
		fs_perf_map_fini(node->map);
	free(node->map);
	fs_ways_fini(&node->ways);
	fs_map_fini(&node->functions);
	fs_array_fini(&node->exceptions);
	fs_arena_fini(&node->arena);
	fs_module_unref(node->runtime);
}

static void release(void *state)
{
	fs_node_forget(state);
	free(state);
}

/* Of the file's mappings, the one that the loader made of its code: the largest. */
static const struct fs_mapping *find_runtime(const struct fs_target *target, struct fs_node_file *ret)
{
	const struct fs_mapping *found = NULL;
	FS_ARRAY_EACH(mapping, &target->mappings) {
		const struct fs_module *module = mapping->module;
		if (!mapping->has_bias)
			continue;
		if (found ? module == found->module &&
				    mapping->end - mapping->start > found->end - found->start
			  : fs_node_file_is_likely(module->name, module == target->executable,
						   (uint64_t)module->elf->status.st_size) &&
				    fs_node_file_read(module->elf, ret))
			found = mapping;
	}
	return found;
}

static const struct fs_site *new_label(struct node *node, const char *label)
{
	struct fs_frame frame = fs_node_frame(label, "", 0);
	frame.flags = FS_FRAME_MACHINERY;
	return fs_perf_site_new(&node->arena, frame);
}

static struct fs_error *create(const struct fs_space *space, void **state)
{
	struct node *node = *state = calloc(1, sizeof *node);
	FS_NEED(node && (node->map = malloc(sizeof *node->map)));
	space->claim(space->context);
	fs_perf_map_init(node->map, space, &fs_node_dialect, &node->names_interpreted);
	FS_NEED((node->anonymous = new_label(node, "[JavaScript]")) &&
		(node->regexp = new_label(node, "[regular expression]")));
	return NULL;
}

static struct fs_error *detect(const struct fs_target *target, const struct fs_space *space, void **state,
			       bool *ret_found)
{
	struct fs_node_file file;
	const struct fs_mapping *code = find_runtime(target, &file);
	*ret_found = code;
	if (!code)
		return NULL;
	if (*state && ((struct node *)*state)->runtime != code->module)
		release(fs_take(*state));
	if (!*state)
		FS_TRY(create(space, state));
	struct node *node = *state;
	node->runtime = node->runtime ?: fs_module_ref(code->module);
	node->source = (struct fs_code_source){ target, node->map->space = space };
	node->code = *code;
	node->file = file;
	fs_perf_map_open(node->map); /* now, as the process may have ended by its first sample */
	return NULL;
}

static void describe(void *state, const struct fs_target *target FS_UNUSED,
		     struct fs_application *application)
{
	struct node *node = state;
	if (!node->is_described)
		fs_node_name_application(node->source.space, node->name, sizeof node->name);
	node->is_described = true;
	if (!*application->name)
		memcpy(application->name, node->name, sizeof node->name);
	application->is_hosted = true;
}

static const char *find_naming_problem(const struct node *node)
{
	if (!fs_perf_map_open(node->map))
		return fs_perf_map_refusal(node->map)
			       ?: "node writes no perf map, so JavaScript frames have no names; " FIX_NAMES;
	if (!node->names_interpreted)
		fs_perf_map_refresh(node->map, fs_clock_boot());
	return node->names_interpreted || fs_perf_map_is_partial(node->map)
		       ? NULL
		       : "node's perf map leaves out interpreted functions, so their frames have no "
			 "names; " FIX_NAMES;
}

static const char *find_problem(const void *state)
{
	const struct node *node = state;
	const char *problem =
		node->source.space->runs || !node->file.layout ? find_naming_problem(node) : NULL;
	if (problem)
		return problem;
	if (!node->file.fatal_report)
		return "this node was built without its inspector, so an uncaught exception cannot be told "
		       "from an "
		       "exit; fix: run an official build";
	return node->file.layout
		       ? NULL
		       : "this version of node is unknown, so an uncaught exception has no type, message or "
			 "trace; fix: run node 20, or a newer fleetstack";
}

const struct fs_runtime_ops fs_node_runtime = {
	.name = FS_RUNTIME_NODE,
	.detect = detect,
	.release = release,
	.step = fs_node_step,
	.describe = describe,
	.find_problem = find_problem,
	.classify = fs_node_classify,
	.mark_machinery = fs_node_mark_machinery,
	.preserve = fs_node_preserve,
	.exits = &fs_node_exits,
};
