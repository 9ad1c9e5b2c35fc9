/* What holds a root, in words. For a stack slot that takes its frame's variables, which few roots need. */
#include <inttypes.h>

#include "agent/runtime/dotnet/heap/reader.h"
#include "common/base/text.h"

enum {
	HANDLE_PINNED = 3,
	/* How far a variable of unknown size is taken to reach. */
	OPAQUE_SIZE_MAX = 256,
};

struct story {
	struct reader *reader;
	const struct fs_dac_root *root;
	struct fs_heap_holding *out;
	struct fs_buffer name, explanation;
	dac_variables variables;
	bool is_interrupted;
};

static void fs_cleanup_story(struct story *story)
{
	fs_buffer_fini(&story->name);
	fs_buffer_fini(&story->explanation);
	fs_array_fini(&story->variables);
}

static void tell_static(struct story *story)
{
	const struct fs_dac_root *root = story->root;
	fs_buffer_printf(&story->name, "the %s field %s.",
			 root->kind == FS_DAC_STATIC ? "static" : "thread-static",
			 fs_type_name(story->reader, root->source));
	fs_field_put_name(story->reader, root->source, root->detail, &story->name);
}

static void tell_handle(struct story *story, uint32_t object)
{
	const struct fs_heap *heap = story->reader->heap;
	uint64_t table = heap->types.items[heap->objects.items[object].type].key;
	fs_buffer_printf(&story->name, "a %s handle",
			 story->root->detail == HANDLE_PINNED ? "pinned" : "strong");
	bool is_table = fs_equal(fs_type_name(story->reader, table), "System.Object[]") &&
			!fs_heap_area_of(heap, object)->compacts;
	fs_buffer_puts(&story->explanation, is_table ? "The runtime keeps static fields in such arrays. One "
						       "that is not named is of a generic "
						       "type, or the runtime's own."
						     : "A handle lasts until its maker frees it: the "
						       "program, with GCHandle, or the runtime.");
}

/* "pair.First". Gives the outermost variable's naming. */
static enum naming put_path(struct story *story, const struct fs_dac_variable *variable,
			    struct fs_buffer *out)
{
	const struct fs_dac_variable *outermost = variable;
	while (outermost->depth && outermost > story->variables.items)
		outermost--;
	enum naming naming = fs_variable_put_name(story->reader, outermost, story->is_interrupted, out);
	if (naming == NO_PDB)
		fs_buffer_printf(out, "local%u", outermost->index);
	for (unsigned depth = 1; depth <= variable->depth; depth++) {
		const struct fs_dac_variable *field = variable;
		while (field > outermost && field->depth != depth)
			field--;
		fs_buffer_puts(out, ".");
		fs_variable_put_name(story->reader, field, false, out);
	}
	return naming;
}

/* The DAC does not tell which register a variable is in, so there its value must do. */
static bool owns(const struct fs_dac_variable *variable, const struct fs_dac_root *root)
{
	if (!variable->has_value || variable->value != root->object || variable->kind == FS_DAC_PRIMITIVE)
		return false;
	return variable->slot == root->slot || (!variable->slot && root->detail == FS_DAC_NO_REGISTER) ||
	       !root->slot;
}

static bool is_only_field(const dac_variables *variables, const struct fs_dac_variable *field)
{
	const struct fs_dac_variable *next = field + 1, *end = variables->items + variables->count;
	while (next < end && next->depth > field->depth)
		next++;
	return field > variables->items && field[-1].depth < field->depth &&
	       (next == end || next->depth < field->depth);
}

/* To the DAC, an inline array is a struct with nothing but its first element. */
static bool may_be_in_inline_array(const dac_variables *variables, const struct fs_dac_variable *field)
{
	for (unsigned depth = field->depth; depth; depth--) {
		while (field > variables->items && field->depth > depth)
			field--;
		if (field->kind != FS_DAC_PRIMITIVE && is_only_field(variables, field))
			return true;
	}
	return false;
}

/* One whose place is not known; or whose end is not, with nothing known between it and the slot. */
static bool may_be_inside_one(const struct story *story)
{
	const struct fs_dac_variable *nearest = NULL;
	FS_ARRAY_EACH(variable, &story->variables) {
		/* Optimised code gives no place for many that are still in use. */
		if (!variable->slot && !variable->has_value && variable->kind != FS_DAC_PRIMITIVE)
			return true;
		if (variable->slot && variable->slot <= story->root->slot &&
		    (!nearest || variable->slot >= nearest->slot))
			nearest = variable;
	}
	if (!nearest)
		return false;
	return may_be_in_inline_array(&story->variables, nearest) ||
	       (nearest->kind == FS_DAC_OPAQUE && story->root->slot - nearest->slot < OPAQUE_SIZE_MAX);
}

static void tell_tier(struct story *story)
{
	static const char *const consequences[] = {
		[FS_DAC_DEBUGGABLE] =
			"The method was compiled without optimisation, as in a Debug build, and such code "
			"keeps what is in its slots alive until it returns or overwrites them. An optimised "
			"build does not.",
		[FS_DAC_NOT_YET_OPTIMISED] =
			"The method was compiled without optimisation, as tiered compilation does at "
			"first, and such code keeps what is in its slots alive until it returns or "
			"overwrites them.",
		[FS_DAC_OPTIMISED] = "The method is optimised, so it may still use the object.",
	};
	struct reader *reader = story->reader;
	uint32_t tier = 0;
	if (!fs_reader_try(reader,
			   &(struct fs_dac_request){ FS_DAC_TIER, .address = story->root->source -
									     !story->is_interrupted }) ||
	    !fs_dac_take_one(&reader->dac, &tier, sizeof tier) || tier >= FS_COUNT(consequences))
		return;
	story->out->is_optimised = tier == FS_DAC_OPTIMISED;
	story->out->is_unoptimised = tier != FS_DAC_OPTIMISED;
	fs_buffer_printf(&story->explanation, "%s%s", story->explanation.size ? " " : "", consequences[tier]);
	/* The C# compiler does that too, so it holds before the JIT has optimised anything. */
	if (story->out->is_temporary && tier != FS_DAC_DEBUGGABLE)
		fs_buffer_puts(&story->explanation,
			       " A Release build also makes temporaries of variables that the source has.");
}

/* False if only the compiler knows the variable. */
static bool tell_owner(struct story *story, const struct fs_dac_variable *variable)
{
	FS_AUTO(buffer) struct fs_buffer path = { 0 };
	enum naming naming = put_path(story, variable, &path);
	if (naming == COMPILERS_OWN)
		return false;
	story->out->variable = fs_arena_strdup(&story->reader->heap->arena, fs_buffer_text(&path));
	fs_buffer_printf(&story->name, "the %s %s", variable->is_argument ? "argument" : "variable",
			 fs_buffer_text(&path));
	if (naming == OUT_OF_SCOPE)
		fs_buffer_puts(&story->explanation,
			       "Its scope has ended, but its slot still has the reference.");
	if (naming == NO_PDB)
		fs_buffer_puts(&story->explanation,
			       "Without a PDB it has no name, and may be the compiler's own.");
	return true;
}

static void tell_temporary(struct story *story, bool is_sure)
{
	story->out->is_temporary = is_sure;
	fs_buffer_puts(&story->name, is_sure ? "a compiler temporary" : "a slot");
	fs_buffer_puts(&story->explanation,
		       is_sure ? "No variable owns that slot: the compiler made it for a value in "
				 "passing, so setting a variable to null does not clear it."
			       : "Not all of the frame's variables could be read, so it may be a "
				 "variable's or a compiler temporary.");
	FS_ARRAY_EACH(variable, &story->variables) {
		FS_AUTO(buffer) struct fs_buffer path = { 0 };
		if (variable->has_value && variable->value == story->root->object &&
		    put_path(story, variable, &path) == NAMED) {
			fs_buffer_printf(&story->explanation, " The variable %s refers to the object too.",
					 fs_buffer_text(&path));
			break;
		}
	}
}

static struct fs_error *tell_frame(struct story *story, size_t thread)
{
	struct reader *reader = story->reader;
	const struct fs_dac_root *root = story->root;
	struct fs_dac_request request = fs_reader_thread_request(reader, FS_DAC_VARIABLES, thread);
	request.address = root->sp;
	request.count = 1;
	bool is_whole = reader->dac.helper.pid && reader->dac.starts == reader->starts_at_roots &&
			fs_reader_try(reader, &request);
	FS_NEED(!is_whole || fs_dac_take(&reader->dac, &story->variables));
	if (story->variables.count && story->variables.items[0].ip != root->source) {
		story->variables.count = 0;
		is_whole = false;
	}
	bool is_owned = false, is_compilers = false;
	FS_ARRAY_EACH(variable, &story->variables) {
		if (is_owned || !owns(variable, root))
			continue;
		is_owned = tell_owner(story, variable);
		is_compilers = true;
	}
	if (!is_owned)
		tell_temporary(story, is_compilers || (is_whole && !may_be_inside_one(story)));
	tell_tier(story);
	return NULL;
}

static const char *place_of(struct fs_arena *arena, const struct fs_dac_root *root)
{
	const char *name = root->detail < FS_REGISTER_COUNT ? fs_register_name(root->detail, false) : NULL;
	if (!root->slot)
		return name;
	return name ? fs_arena_printf(arena, "%s%c0x%x", name, root->offset < 0 ? '-' : '+',
				      root->offset < 0 ? 0U - (uint32_t)root->offset : (uint32_t)root->offset)
		    : fs_arena_printf(arena, "0x%" PRIx64, root->slot);
}

static struct fs_error *tell_stack(struct story *story, const struct fs_heap_root *root)
{
	story->out->place = place_of(&story->reader->heap->arena, story->root);
	if (story->root->source && root->thread != FS_NO_THREAD &&
	    story->reader->subject->threads[root->thread].registers)
		return tell_frame(story, root->thread);
	fs_buffer_puts(&story->name,
		       root->is_guess ? "a word that looks like a reference" : "the runtime itself");
	if (root->is_guess)
		fs_buffer_puts(&story->explanation,
			       "That is conservative: the runtime could not list this thread's "
			       "references exactly, and the word may be stale.");
	return NULL;
}

struct fs_error *fs_roots_explain(void *state, const struct fs_heap_root *root,
				  const struct fs_walk *walk FS_UNUSED, const struct fs_step *step,
				  struct fs_heap_holding *ret)
{
	struct reader *reader = state;
	struct fs_arena *arena = &reader->heap->arena;
	FS_AUTO(story)
	struct story story = { reader, &reader->roots.items[root->own[0]], ret,
			       .is_interrupted = step && step->is_interrupted };
	switch (story.root->kind) {
	case FS_DAC_STACK:
		FS_TRY(tell_stack(&story, root));
		break;
	case FS_DAC_HANDLE:
		tell_handle(&story, root->object);
		break;
	case FS_DAC_FINALIZER:
		fs_buffer_puts(&story.name, "the finalizer queue");
		fs_buffer_puts(
			&story.explanation,
			"Nothing else needs it, and it waits for its finalizer to run. If many "
			"wait, see with 'fleetstack threads' what the finalizer thread is blocked on.");
		break;
	case FS_DAC_IMMORTAL:
		fs_buffer_puts(&story.name, "the frozen heap");
		fs_buffer_puts(&story.explanation, "That has literals and the like, and is never collected.");
		break;
	default:
		tell_static(&story);
	}
	FS_NEED(!story.name.failed && !story.explanation.failed &&
		(ret->name = fs_arena_strdup(arena, fs_buffer_text(&story.name))) &&
		(ret->explanation = fs_arena_strdup(arena, fs_buffer_text(&story.explanation))));
	return NULL;
}
