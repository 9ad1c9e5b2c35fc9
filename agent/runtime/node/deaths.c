/* An uncaught exception ends in an exit, and a full heap in abort(). */
#include "agent/runtime/node/calls_x86_64.h"
#include "agent/runtime/node/internal.h"
#include "agent/runtime/perfmap/generated.h"
#include "common/base/text.h"

enum {
	/* From the call that aborts to the handler. */
	HANDLER_DEPTH_MAX = 16
};

static bool is_program(const struct fs_elf *executable)
{
	struct fs_node_file file;
	return fs_node_file_is_likely("", true, (uint64_t)executable->status.st_size) &&
	       fs_node_file_read(executable, &file);
}

/* A worker's exception is passed on to the first thread, and ends the process only from there. */
static size_t find_tripwires(void *state, const struct fs_exit_scene *scene FS_UNUSED,
			     struct fs_tripwire ret[static FS_TRIPWIRES_MAX])
{
	const struct node *node = state;
	ret[0] = (struct fs_tripwire){ node->file.fatal_report + node->code.bias, false, FS_FIRST_THREAD };
	return node->file.fatal_report ? 1 : 0;
}

/* The program's own handlers have had their turn by then. */
static enum fs_pass_verdict on_pass(void *state FS_UNUSED, const struct fs_exit_scene *scene FS_UNUSED,
				    unsigned tripwire FS_UNUSED, uint64_t *note FS_UNUSED)
{
	return FS_PASS_DOOMED;
}

static int judge(void *state FS_UNUSED, const struct fs_exit_scene *scene FS_UNUSED, int status FS_UNUSED,
		 const struct fs_pass *passes FS_UNUSED, size_t pass_count)
{
	return pass_count ? 0 : FS_EXIT_ORDINARY;
}

const struct fs_exit_ops fs_node_exits = {
	.is_program = is_program,
	.libraries = (const char *const[]){ FS_NODE_LIBRARY "*", NULL },
	.find_tripwires = find_tripwires,
	.on_pass = on_pass,
	.judge = judge,
};

static void read_thrown(struct node *node, const struct fs_exit_mark *mark,
			const struct fs_registers *registers)
{
	/* Later, the handles lead elsewhere. */
	if (fs_exit_is_of(mark, FS_RUNTIME_NODE) && mark->is_pass && !mark->pass.is_sampled)
		fs_node_read_exceptions(node, registers->value[FS_NODE_THROWN_REGISTER],
					registers->value[FS_NODE_MESSAGE_REGISTER]);
}

static const char *explain_exit(struct node *node, const struct fs_death *death)
{
	if (death->registers && death->findings)
		read_thrown(node, &death->exit, death->registers);
	const struct fs_exception *thrown = node->exceptions.count ? node->exceptions.items : NULL;
	if (death->findings)
		*death->findings = (struct fs_findings){ .exceptions = thrown,
							 .exception_count = node->exceptions.count };
	return thrown && fs_equal(thrown->type, "RangeError") &&
			       fs_equal(thrown->message, "Maximum call stack size exceeded")
		       ? FS_STACK_OVERFLOW
		       : FS_UNHANDLED_EXCEPTION;
}

/* By its address, as a first walk has no names. */
static bool is_out_of_memory(const struct node *node, const struct fs_walk *walk)
{
	for (size_t i = 0; node->file.memory_handler && i < FS_MIN(walk->steps.count, HANDLER_DEPTH_MAX);
	     i++) {
		const struct fs_site *site = walk->steps.items[i].site;
		if (site->module == node->runtime && site->function_start == node->file.memory_handler)
			return true;
	}
	return false;
}

const char *fs_node_classify(void *state, const struct fs_death *death)
{
	struct node *node = state;
	if (fs_exit_is_of(&death->exit, FS_RUNTIME_NODE))
		return explain_exit(node, death);
	if (!death->walk || !is_out_of_memory(node, death->walk))
		return NULL;
	if (death->findings)
		death->findings->message = "JavaScript heap out of memory";
	return FS_OUT_OF_MEMORY;
}

void fs_node_mark_machinery(void *state, struct fs_walk *walk)
{
	struct node *node = state;
	FS_AUTO(map) struct fs_map copies = { 0 };
	FS_ARRAY_EACH(step, &walk->steps) {
		const struct fs_site *site = step->site;
		struct marked {
			struct fs_site site;
			struct fs_frame frame;
		} **copy = site->module == node->runtime
				   ? fs_map_put(&copies, &site, sizeof(void *), sizeof(void *), NULL)
				   : NULL;
		if (copy && !*copy && FS_ARENA_NEW(&node->arena, *copy, 1)) {
			**copy = (struct marked){ *site, *site->frame };
			(*copy)->frame.flags |= FS_FRAME_MACHINERY;
			if (!fs_failed(fs_frame_seal(&(*copy)->frame)))
				(*copy)->site.frame = &(*copy)->frame;
		}
		if (copy && *copy)
			step->site = &(*copy)->site;
	}
}

/*
 * A program's size is judged by its code, which is a third of it. V8 maps its builtins a second time, and
 * only the largest mapping is the loader's.
 */
static bool find_file(const struct fs_dying *dying, struct fs_node_file *ret)
{
	uint64_t largest = 0;
	for (const struct fs_proc_mapping *code = dying->mappings;
	     code < dying->mappings + dying->mapping_count; code++) {
		uint64_t size = code->end - code->start;
		if (!code->executable || size <= largest ||
		    !fs_node_file_is_likely(fs_path_name(code->path), fs_equal(code->path, dying->executable),
					    3 * size))
			continue;
		uint64_t version[2] = { dying->find_symbol(dying, code, FS_V8_MAJOR_SYMBOL) };
		if (!version[0])
			continue;
		version[1] = dying->find_symbol(dying, code, FS_V8_MINOR_SYMBOL);
		ret->layout =
			fs_v8_layout_of((unsigned)fs_memory_word(&dying->memory, version[0], sizeof(int)),
					(unsigned)fs_memory_word(&dying->memory, version[1], sizeof(int)));
		largest = size;
	}
	return largest;
}

/* A function's frame has the function, its context, and the link to its caller's frame. */
static void keep_function(void *context, uint64_t address, const uint64_t *words)
{
	if (fs_v8_is_object(words[0]) && fs_v8_is_object(words[1]) && words[2] > address &&
	    !(words[2] % FS_V8_WORD))
		fs_node_function_site(context, words[0]);
}

void fs_node_preserve(const struct fs_dying *dying, const struct fs_keeping *keeping)
{
	const struct fs_space *space = keeping->space;
	struct node node = { .source.space = space };
	if (!find_file(dying, &node.file))
		return;
	space->claim(space->context);
	fs_node_name_application(space, node.name, sizeof node.name);
	read_thrown(&node, &dying->exit, &dying->registers);
	fs_keep_generated_code(dying, keeping);
	for (size_t i = 0; i < keeping->stack_count; i++)
		fs_scan_stack(dying, keeping->stacks[i], keep_function, &node);
	fs_node_forget(&node);
}
