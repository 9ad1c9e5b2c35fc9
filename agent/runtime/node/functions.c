#include "agent/runtime/node/functions.h"

#include "common/stack/frame.h"

/* The process is held while its source is searched for line ends. */
#define SOURCE_MAX (256 * FS_KIB)

enum {
	FUNCTIONS_MAX = 16384,
	/* A ScopeInfo: three words, its locals, and then those parts that its flags announce. */
	SCOPE_FLAGS = 8,
	SCOPE_LOCAL_COUNT = 24,
	SCOPE_PARTS = 32,
	INLINE_NAMES_MAX = 75,
	HAS_CLASS_VARIABLE = 1 << 10,
	HAS_NAME = 3 << 12,
	HAS_INFERRED_NAME = 1 << 14,
};

struct definition {
	uint64_t name, inferred_name;
	int32_t start, end; /* in its script; both 0 until it has been compiled */
};

void fs_v8_place_fini(struct fs_v8_place *place)
{
	fs_buffer_fini(&place->function);
	fs_buffer_fini(&place->file);
}

static struct definition read_definition(const struct fs_v8_heap *heap, uint64_t shared)
{
	uint64_t scope = fs_v8_field(heap, shared, heap->layout->offsets.shared_name);
	if (fs_v8_type(heap, scope) != heap->layout->types.scope_info)
		return (struct definition){ .name = scope };
	struct definition definition = { 0 };
	int32_t flags = fs_v8_integer(fs_v8_field(heap, scope, SCOPE_FLAGS));
	uint64_t locals = (uint32_t)fs_v8_integer(fs_v8_field(heap, scope, SCOPE_LOCAL_COUNT));
	uint64_t words = (locals < INLINE_NAMES_MAX ? locals : 1) + locals + !!(flags & HAS_CLASS_VARIABLE);
	if (flags & HAS_NAME) {
		definition.name = fs_v8_field(heap, scope, SCOPE_PARTS + words * FS_V8_WORD);
		words += 2;
	}
	if (flags & HAS_INFERRED_NAME)
		definition.inferred_name = fs_v8_field(heap, scope, SCOPE_PARTS + words++ * FS_V8_WORD);
	definition.start = fs_v8_integer(fs_v8_field(heap, scope, SCOPE_PARTS + words * FS_V8_WORD));
	definition.end = fs_v8_integer(fs_v8_field(heap, scope, SCOPE_PARTS + (words + 1) * FS_V8_WORD));
	return definition;
}

static bool put_name(const struct fs_v8_heap *heap, const struct definition *definition,
		     struct fs_buffer *out)
{
	size_t before = out->size;
	if (fs_v8_is_object(definition->name) &&
	    !fs_v8_put_string(heap, definition->name, FS_FUNCTION_MAX, out))
		return false;
	return out->size > before || !fs_v8_is_string(heap, definition->inferred_name) ||
	       fs_v8_put_string(heap, definition->inferred_name, FS_FUNCTION_MAX, out);
}

static uint64_t shared_info_of(const struct fs_v8_heap *heap, uint64_t function)
{
	unsigned type = fs_v8_type(heap, function);
	if (type < heap->layout->types.first_function || type == FS_V8_NO_TYPE)
		return 0;
	uint64_t shared = fs_v8_field(heap, function, heap->layout->offsets.function_shared);
	return fs_v8_type(heap, shared) == heap->layout->types.shared_info ? shared : 0;
}

bool fs_v8_put_function_name(const struct fs_v8_heap *heap, uint64_t function, struct fs_buffer *out)
{
	uint64_t shared = shared_info_of(heap, function);
	struct definition definition = read_definition(heap, shared);
	return shared && put_name(heap, &definition, out);
}

/* The number of line ends before a position; -1 if it cannot be told. */
static int64_t count_lines(const struct fs_v8_heap *heap, uint64_t script, int32_t position)
{
	uint64_t ends = fs_v8_field(heap, script, heap->layout->offsets.script_line_ends);
	uint32_t low = 0;
	if (fs_v8_type(heap, ends) == heap->layout->types.array) {
		for (uint32_t high = fs_v8_length(heap, ends); low < high;) {
			uint32_t middle = low + (high - low) / 2;
			if (fs_v8_integer(fs_v8_item(heap, ends, middle)) < position)
				low = middle + 1;
			else
				high = middle;
		}
		return low;
	}
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	uint64_t source = fs_v8_field(heap, script, heap->layout->offsets.script_source);
	if ((size_t)position > SOURCE_MAX || !fs_v8_put_string(heap, source, (size_t)position, &text))
		return -1;
	for (const char *at = fs_buffer_text(&text); (at = strchr(at, '\n')); at++)
		low++;
	return low;
}

static bool put_place(const struct fs_v8_heap *heap, uint64_t script, int32_t position,
		      struct fs_v8_place *out)
{
	if (fs_v8_type(heap, script) != heap->layout->types.script || position < 0)
		return false;
	int64_t lines = count_lines(heap, script, position);
	int32_t first = fs_v8_integer(fs_v8_field(heap, script, heap->layout->offsets.script_line_offset));
	out->line = lines < 0 ? 0 : (uint32_t)FS_MAX(lines + 1 + first, 0);
	uint64_t name = fs_v8_field(heap, script, heap->layout->offsets.script_name);
	return !fs_v8_is_string(heap, name) || fs_v8_put_string(heap, name, FS_FUNCTION_MAX, &out->file);
}

bool fs_v8_place_of_function(const struct fs_v8_heap *heap, uint64_t function, struct fs_v8_place *out)
{
	uint64_t shared = shared_info_of(heap, function);
	struct definition definition = read_definition(heap, shared);
	return put_place(heap, fs_v8_field(heap, shared, heap->layout->offsets.shared_script),
			 definition.start, out) &&
	       put_name(heap, &definition, &out->function);
}

bool fs_v8_place_of_message(const struct fs_v8_heap *heap, uint64_t message, struct fs_v8_place *out)
{
	uint64_t script = fs_v8_field(heap, message, heap->layout->offsets.message_script);
	int32_t position = fs_v8_integer(fs_v8_field(heap, message, heap->layout->offsets.message_position));
	if (!put_place(heap, script, position, out))
		return false;
	uint64_t functions = fs_v8_field(heap, script, heap->layout->offsets.script_functions);
	uint32_t count = fs_v8_length(heap, functions);
	struct definition innermost = { 0 };
	for (uint32_t i = 0; count <= FUNCTIONS_MAX && i < count; i++) {
		uint64_t shared = fs_v8_item(heap, functions, i);
		if (fs_v8_type(heap, shared) != heap->layout->types.shared_info)
			continue;
		struct definition other = read_definition(heap, shared);
		if (other.start <= position && position < other.end && other.start >= innermost.start)
			innermost = other;
	}
	return put_name(heap, &innermost, &out->function);
}
