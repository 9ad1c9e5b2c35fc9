/* A thrown value. Its stack is gone by then, but an error keeps a text of it. */
#include "agent/runtime/node/functions.h"
#include "agent/runtime/node/internal.h"
#include "common/base/text.h"

#define MESSAGE_MAX (64 * FS_KIB)
#define STACK_TEXT_MAX (128 * FS_KIB)

enum {
	CAUSES_MAX = 4,
	PROTOTYPES_MAX = 16,
	TRACE_MAX = 256,
	DEFAULT_TRACE_LIMIT = 10,
	ODDBALL_TEXT = 16,
	NUMBER_VALUE = 8,
};

typedef FS_ARRAY(struct fs_step) steps;

/* Its class, as node prints it: `name` is "Error" in a subclass that does not set it. */
static void put_class(const struct fs_v8_heap *heap, uint64_t object, struct fs_buffer *out)
{
	for (size_t i = 0; object && !out->size && i < PROTOTYPES_MAX; i++) {
		object = fs_v8_prototype(heap, object);
		fs_v8_put_function_name(heap, fs_v8_property(heap, object, "constructor"), out);
	}
	if (!out->size)
		fs_buffer_puts(out, "Object");
}

/* False if the value is not known to be anything. */
static bool describe(const struct fs_v8_heap *heap, uint64_t value, struct fs_buffer *type,
		     struct fs_buffer *message)
{
	unsigned kind = fs_v8_type(heap, value);
	if (!(value & UINT32_MAX) || kind == heap->layout->types.number) {
		uint64_t bits = fs_v8_field(heap, value, NUMBER_VALUE);
		double number = fs_v8_integer(value);
		if (fs_v8_is_object(value))
			memcpy(&number, &bits, sizeof number);
		fs_buffer_puts(type, "number");
		fs_buffer_printf(message, "%.15g", number);
	} else if (kind == heap->layout->types.oddball) { /* undefined, null, true or false */
		fs_v8_put_string(heap, fs_v8_field(heap, value, ODDBALL_TEXT), MESSAGE_MAX, type);
	} else if (fs_v8_is_string(heap, value)) {
		fs_buffer_puts(type, "string");
		fs_v8_put_string(heap, value, MESSAGE_MAX, message);
	} else if (kind != FS_V8_NO_TYPE) {
		put_class(heap, value, type);
		fs_v8_put_string(heap, fs_v8_property(heap, value, "message"), MESSAGE_MAX, message);
	}
	return type->size;
}

static bool add_step(struct node *node, steps *trace, struct fs_frame frame)
{
	struct fs_step step = { .site = fs_perf_site_new(&node->arena, frame),
				.depth = (uint32_t)trace->count };
	return step.site && fs_array_push(trace, step);
}

/* The text begins with the message, which may quote another stack. node may add that of an event after it. */
static void parse_trace(struct node *node, struct fs_buffer *text, const char *message, steps *trace)
{
	char *rest = (char *)text->data,
	     *quoted = rest && strchr(message, '\n') ? strstr(rest, message) : NULL;
	rest = quoted ? quoted + strlen(message) : rest;
	bool has_own = false;
	for (char *line; trace->count < TRACE_MAX && (line = fs_text_next_line(&rest));) {
		struct fs_frame frame;
		bool is_frame = fs_node_parse_trace_line(line, &frame);
		if (!is_frame && trace->count)
			break;
		if (!is_frame)
			continue;
		/* Only the guilty one gets a number, which an edit above it changes. */
		if (!has_own && (has_own = !frame.flags))
			fs_node_number_anonymous(&frame);
		if (!add_step(node, trace, frame))
			break;
	}
}

static void read_trace(struct node *node, uint64_t error, const char *message, steps *trace)
{
	struct fs_v8_heap heap = fs_node_heap(node);
	uint64_t stack = fs_v8_property(&heap, error, "stack");
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (!fs_v8_is_string(&heap, stack))
		stack = fs_v8_property(&heap, error, NULL);
	if (fs_v8_put_string(&heap, stack, STACK_TEXT_MAX, &text) && text.size)
		parse_trace(node, &text, message, trace);
}

static bool add_throw_site(struct node *node, uint64_t message, steps *trace)
{
	struct fs_v8_heap heap = fs_node_heap(node);
	FS_AUTO(v8_place) struct fs_v8_place place = { 0 };
	if (!fs_v8_place_of_message(&heap, message, &place))
		return false;
	struct fs_frame frame =
		fs_node_frame(fs_buffer_text(&place.function), fs_buffer_text(&place.file), place.line);
	fs_node_number_anonymous(&frame);
	return add_step(node, trace, frame);
}

static bool add_exception(struct node *node, uint64_t value, uint64_t v8_message)
{
	struct fs_v8_heap heap = fs_node_heap(node);
	FS_AUTO(buffer) struct fs_buffer type = { 0 };
	FS_AUTO(buffer) struct fs_buffer message = { 0 };
	FS_AUTO(array) steps trace = { 0 };
	if (!describe(&heap, value, &type, &message))
		return false;
	read_trace(node, value, fs_buffer_text(&message), &trace);
	bool is_cut =
		trace.count ? trace.count >= DEFAULT_TRACE_LIMIT : add_throw_site(node, v8_message, &trace);
	struct fs_exception exception = {
		.type = fs_arena_strdup(&node->arena, fs_buffer_text(&type)),
		.message = fs_arena_strdup(&node->arena, fs_buffer_text(&message)),
		.depth = (unsigned)node->exceptions.count,
		.trace = trace.count
				 ? fs_arena_copy(&node->arena, trace.items, trace.count * sizeof *trace.items)
				 : NULL,
		.is_trace_cut = is_cut,
	};
	exception.trace_count = exception.trace ? trace.count : 0;
	return exception.type && exception.message && fs_array_push(&node->exceptions, exception);
}

void fs_node_read_exceptions(struct node *node, uint64_t thrown, uint64_t message)
{
	struct fs_v8_heap heap = fs_node_heap(node);
	uint64_t value = 0;
	node->exceptions.count = 0;
	if (!heap.layout || !fs_memory_read(heap.memory, thrown, &value, sizeof value) ||
	    !add_exception(node, value, fs_memory_word(heap.memory, message, FS_V8_WORD)))
		return;
	for (size_t i = 0; i < CAUSES_MAX; i++) {
		uint64_t cause = fs_v8_property(&heap, value, "cause");
		if (!cause || cause == value || !add_exception(node, value = cause, 0))
			return;
	}
}
