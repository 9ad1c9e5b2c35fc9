/* V8's builtins and the code that it generates have no unwind information, but link their frames. */
#include "agent/runtime/node/calls_x86_64.h"
#include "agent/runtime/node/functions.h"
#include "agent/runtime/node/internal.h"
#include "common/base/text.h"

#define PAGE (4 * FS_KIB)
/* V8 maps ordinary code in smaller pieces. */
#define BUILTINS_SIZE_MIN (1 * FS_MIB)

enum {
	FUNCTIONS_MAX = 1024,
	COMPARED_BYTES = 64,
};

const struct fs_site *fs_node_function_site(struct node *node, uint64_t function)
{
	const struct fs_site **site = fs_map_get(&node->functions, &function, sizeof function);
	if (site || !node->file.layout || fs_map_count(&node->functions) >= FUNCTIONS_MAX)
		return site ? *site : NULL;
	site = fs_map_put(&node->functions, &function, sizeof function, sizeof(void *), NULL);
	struct fs_v8_heap heap = fs_node_heap(node);
	FS_AUTO(v8_place) struct fs_v8_place place = { 0 };
	if (!site || !fs_v8_place_of_function(&heap, function, &place))
		return NULL;
	struct fs_frame frame =
		fs_node_frame(fs_buffer_text(&place.function), fs_buffer_text(&place.file), place.line);
	fs_node_number_anonymous(&frame);
	return *site = fs_perf_site_new(&node->arena, frame);
}

/* 0 unless the frame has been built that far. */
static uint64_t frame_word(const struct fs_stepping *stepping, const struct fs_way_out *way, uint64_t depth)
{
	const struct fs_registers *registers = stepping->registers;
	uint64_t address = registers->value[FS_REGISTER_FP] - depth;
	return way->is_framed && fs_register_is_known(registers, FS_REGISTER_FP) &&
			       address >= registers->value[FS_REGISTER_SP]
		       ? fs_memory_word(stepping->memory, address, FS_V8_WORD)
		       : 0;
}

/* Only in a process that has stopped for good is the function still where its frame says. */
static const struct fs_site *name_by_frame(struct node *node, const struct fs_stepping *stepping,
					   const struct fs_way_out *way)
{
	const struct fs_site *site = NULL;
	if (!node->source.space->runs && fs_v8_is_object(frame_word(stepping, way, FS_V8_FRAME_CONTEXT)))
		site = fs_node_function_site(node, frame_word(stepping, way, FS_V8_FRAME_FUNCTION));
	return site ?: node->anonymous;
}

static const struct fs_site *name_generated(struct node *node, const struct fs_stepping *stepping,
					    const struct fs_way_out *way)
{
	/* The map may have no line for it, and still have that of a dead function whose place it took. */
	if (node->file.layout &&
	    frame_word(stepping, way, FS_V8_FRAME_CONTEXT) == node->file.layout->regexp_marker)
		return node->regexp;
	uint64_t inside = stepping->registers->value[FS_REGISTER_IP] - !stepping->is_interrupted;
	return fs_perf_map_find(node->map, inside, stepping->taken, stepping->walk).site
		       ?: name_by_frame(node, stepping, way);
}

static struct fs_lookahead aim(const struct node *node, const struct fs_stepping *stepping,
			       enum fs_convention convention)
{
	return (struct fs_lookahead){ node->source,
				      convention,
				      stepping->registers->value[FS_REGISTER_IP],
				      stepping->is_interrupted,
				      { stepping->mapping->start, stepping->mapping->end } };
}

/* The code may have been replaced since it was last read, so nothing is remembered of it. */
static struct fs_way_out leave_generated(const struct node *node, const struct fs_stepping *stepping)
{
	if (!fs_may_lack_frame(node->source.target, stepping))
		return fs_way_out_framed();
	struct fs_lookahead lookahead = aim(node, stepping, FS_CONVENTION_V8_GENERATED);
	struct fs_way_out way = fs_look_ahead(&lookahead);
	return way.was_unreadable && !stepping->is_interrupted ? fs_way_out_framed() : way;
}

/* `mapping` is the file's, and `address` is in its terms. */
static struct fs_way_out leave_builtin(struct node *node, struct fs_stepping *stepping,
				       const struct fs_mapping *mapping, uint64_t address)
{
	struct fs_lookahead lookahead = aim(node, stepping, FS_CONVENTION_V8_BUILTIN);
	lookahead.address = address;
	lookahead.bounds = (struct fs_code_bounds){ mapping->start, mapping->end };
	return fs_ways_find(&node->ways, &lookahead, mapping->generation);
}

/* V8 wants its builtins near its code. Where it cannot map them again, as on overlayfs, it copies them. */
static bool is_copy_of_builtins(struct node *node, const struct fs_mapping *mapping)
{
	const struct fs_node_file *file = &node->file;
	if (!file->builtins_size ||
	    mapping->end - mapping->start != (file->builtins_size + PAGE - 1) / PAGE * PAGE)
		return false;
	if (node->last_copy.start == mapping->start && node->last_copy.generation == mapping->generation)
		return node->last_copy.is_builtins;
	uint8_t copy[COMPARED_BYTES], original[COMPARED_BYTES];
	node->last_copy.start = mapping->start;
	node->last_copy.generation = mapping->generation;
	return node->last_copy.is_builtins =
		       fs_elf_read(node->runtime->elf, file->builtins, original, sizeof original) &&
		       (!fs_memory_read(&node->source.space->memory, mapping->start, copy, sizeof copy) ||
			memcmp(copy, original, sizeof copy) == 0);
}

/* Sets the site. */
static struct fs_way_out find_way_out(struct node *node, struct fs_stepping *stepping)
{
	const struct fs_mapping *mapping = stepping->mapping;
	uint64_t address = stepping->registers->value[FS_REGISTER_IP];
	if (!mapping->module && is_copy_of_builtins(node, mapping)) {
		address += node->code.bias + node->file.builtins - mapping->start;
		mapping = &node->code;
		if (fs_failed(fs_site_get(mapping, address - !stepping->is_interrupted, stepping->walk,
					  &stepping->site)))
			stepping->site = node->anonymous;
	}
	/* Without symbols, a copy of the builtins is told only by its size. */
	bool is_builtin = mapping->module ||
			  (!node->file.builtins && mapping->end - mapping->start >= BUILTINS_SIZE_MIN);
	struct fs_way_out way = node->next_is_bare && stepping->depth ? fs_way_out_bare()
				: is_builtin ? leave_builtin(node, stepping, mapping, address)
					     : leave_generated(node, stepping);
	if (!mapping->module)
		stepping->site = name_generated(node, stepping, &way);
	else if (fs_equal(stepping->site->frame->function, "Builtins_InterpreterEntryTrampoline"))
		stepping->site = name_by_frame(node, stepping, &way);
	return way;
}

/* For one that has no marker yet, or none any more. The registers are its caller's. */
static bool is_regexp_by_caller(const struct node *node, const struct fs_stepping *stepping)
{
	uint64_t address = stepping->registers->value[FS_REGISTER_IP];
	const struct fs_mapping *mapping = fs_target_find(node->source.target, address);
	const struct fs_site *site = NULL;
	uint8_t code[FS_NODE_AFTER_CALL_SIZE];
	if (mapping && mapping->has_bias &&
	    !fs_failed(fs_site_get(mapping, address - 1, stepping->walk, &site)) && site->rule)
		return true; /* C++ calls a function only through a builtin */
	return fs_code_read(&node->source, address, code, sizeof code) && fs_node_has_called_regexp(code);
}

enum fs_stepped fs_node_step(void *context, struct fs_stepping *stepping)
{
	struct node *node = context;
	const struct fs_mapping *mapping = stepping->mapping;
	const struct fs_site *own = stepping->site;
	if (!mapping || (mapping->module && (mapping->module != node->runtime || !own || own->rule)))
		return FS_NOT_MINE;
	/* The file has other assembly code too. V8 alone may swap a return address, to deoptimise its frame.
	 */
	bool is_foreign =
		own && node->file.builtins && own->address - node->file.builtins >= node->file.builtins_size;
	struct fs_way_out way = find_way_out(node, stepping);
	bool lacks_marker = stepping->is_interrupted && !stepping->site->module &&
			    !frame_word(stepping, &way, FS_V8_FRAME_CONTEXT);
	bool has_left = fs_way_out_take(&way, &node->source, is_foreign || !way.is_framed, stepping);
	if (has_left && lacks_marker && is_regexp_by_caller(node, stepping))
		stepping->site = node->regexp;
	node->next_is_bare = has_left && way.caller_is_bare;
	return has_left ? FS_STEPPED : FS_STOPPED;
}
