#include "cli/render/frames.h"

#include <inttypes.h>

#include "cli/render/names.h"
#include "common/base/text.h"

enum {
	NAME_WIDTH_MIN = 30
};

/* Goes through a stack once, from its innermost frame. */
struct reader {
	struct fs_page *page;
	const struct fs_stack *stack;
	const Fs__Thread *thread;
	const Fs__InspectedThread *inspected; /* NULL if variables are not shown */
	size_t frame, fold, variable;
	uint64_t depth; /* of `frame` in the unfolded stack */
};

static bool fold_starts_here(const struct reader *reader)
{
	return reader->fold < reader->stack->fold_count &&
	       reader->stack->folds[reader->fold].start == reader->frame;
}

/* NULL when the present frame has no more. */
static const Fs__Variable *next_variable(struct reader *reader)
{
	const Fs__InspectedThread *inspected = reader->inspected;
	if (!inspected || reader->variable == inspected->n_variables ||
	    inspected->variables[reader->variable]->frame != reader->frame)
		return NULL;
	return inspected->variables[reader->variable++];
}

const char *fs_frame_label(struct fs_page *page, const struct fs_frame *frame)
{
	if (fs_frame_is_named(frame))
		return frame->function;
	FS_AUTO(buffer) struct fs_buffer label = { 0 };
	fs_frame_put_label(&label, frame);
	page->text.failed |= label.failed;
	return fs_page_format(page, "%s", fs_buffer_text(&label));
}

json_t *fs_address_json(uint64_t address)
{
	return json_sprintf("0x%" PRIx64, address);
}

static json_t *place_json(const Fs__Place *place)
{
	return FS_JSON_OBJECT({ "address", fs_address_json(place->address) },
			      { "offset", fs_address_json(place->offset) },
			      { "sp", fs_address_json(place->sp) },
			      { "file_address", fs_address_json(place->file_address) },
			      { "variant", fs_json_optional(place->variant) });
}

static json_t *frame_json(struct reader *reader)
{
	json_t *frame = fs_json_frame(reader->stack->frames[reader->frame]);
	if (reader->thread && !fs_frame_is_kernel(reader->stack->frames[reader->frame]))
		frame = fs_json_merge(frame, place_json(reader->thread->places[reader->frame]));
	if (!reader->inspected)
		return frame;
	json_t *variables = json_array();
	for (const Fs__Variable *variable; (variable = next_variable(reader));)
		variables = fs_json_append(
			variables, FS_JSON_OBJECT({ "name", json_string(variable->name) },
						  { "value", json_string(variable->value) },
						  { "type", json_string(variable->type) },
						  { "argument", json_boolean(variable->is_argument) }));
	return fs_json_merge(frame, FS_JSON_OBJECT({ "variables", variables }));
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by FS_FOLD_NESTING_MAX
static json_t *range_json(struct reader *reader, size_t end)
{
	json_t *array = json_array();
	while (reader->frame < end) {
		if (!fold_starts_here(reader)) {
			array = fs_json_append(array, frame_json(reader));
			reader->frame++;
			continue;
		}
		size_t index = reader->fold++;
		const struct fs_fold *fold = &reader->stack->folds[index];
		const Fs__Fold *measured = reader->thread ? reader->thread->stack->folds[index] : NULL;
		json_t *run = FS_JSON_OBJECT(
			{ "repeat", fs_json_count(fold->repeat) },
			{ "stack_bytes", measured ? fs_json_count(measured->stack_bytes) : json_null() },
			{ "frames", range_json(reader, fold->start + fold->length) });
		array = fs_json_append(array, run);
	}
	return array;
}

/* Where the frames before the omitted ones end: all of them if none is omitted. */
static size_t omitted_at(const struct fs_stack *stack, const Fs__Thread *thread)
{
	return thread && thread->omitted_frames ? FS_MIN(thread->omitted_at, stack->frame_count)
						: stack->frame_count;
}

static json_t *stack_json(struct fs_page *page, const struct fs_stack *stack, const Fs__Thread *thread,
			  const Fs__InspectedThread *inspected)
{
	struct reader reader = { .page = page, .stack = stack, .thread = thread, .inspected = inspected };
	json_t *frames = range_json(&reader, omitted_at(stack, thread));
	if (thread && thread->omitted_frames) {
		json_t *gap = FS_JSON_OBJECT({ "function", json_string("[omitted]") },
					     { "module", json_string("") }, { "runtime", json_string("") },
					     { "omitted", fs_json_count(thread->omitted_frames) });
		frames = fs_json_append(frames, gap);
		json_t *rest = range_json(&reader, stack->frame_count);
		page->text.failed |= json_array_extend(frames, rest) != 0;
		json_decref(rest);
	}
	bool complete = stack->end == FS_END_ROOT;
	return FS_JSON_OBJECT(
		{ "complete", json_boolean(complete) },
		{ "cut_reason", fs_json_optional(complete ? "" : fs_stack_end_text(stack->end)) },
		{ "frames", frames });
}

json_t *fs_stack_json(struct fs_page *page, const struct fs_stack *stack, const Fs__Thread *thread)
{
	return stack_json(page, stack, thread, NULL);
}

json_t *fs_stack_json_with_variables(struct fs_page *page, const struct fs_stack *stack,
				     const Fs__InspectedThread *inspected)
{
	return stack_json(page, stack, inspected->thread, inspected);
}

/* On a terminal the file's folders go first, then the least of the name; then the rest gets a line. */
static void put_fitted(struct fs_page *page, const char *lead, const struct fs_frame *frame,
		       const char *place, const char *module)
{
	const char *label = fs_page_escape(page, fs_frame_label(page, frame)), *tail = "";
	const char *line = frame->line ? fs_page_format(page, ":%u", frame->line) : "";
	const char *files[] = { frame->file, fs_path_name(frame->file) };
	size_t margin = strlen(lead),
	       room = page->width > margin + NAME_WIDTH_MIN ? page->width - margin : SIZE_MAX;
	for (size_t i = 0; i < FS_COUNT(files); i++) {
		tail = fs_page_escape(page, fs_page_format(page, "%s%s%s%s%s", place, *files[i] ? " at " : "",
							   files[i], *files[i] ? line : "", module));
		if (fs_text_width(label) + fs_text_width(tail) <= room)
			break;
	}
	if (FS_MIN(fs_text_width(label), NAME_WIDTH_MIN) + fs_text_width(tail) <= room) {
		fs_page_line(page, "%s%s%s", lead, fs_page_shorten(page, label, room - fs_text_width(tail)),
			     tail);
		return;
	}
	fs_page_line(page, "%s%s", lead, fs_page_shorten(page, label, room));
	fs_page_line(page, "%*s%s", (int)margin + 2, "",
		     fs_page_cut(page, tail + strspn(tail, " "), room - 2));
}

static void put_frame(const struct reader *reader)
{
	struct fs_page *page = reader->page;
	const struct fs_frame *frame = reader->stack->frames[reader->frame];
	bool named = fs_frame_is_named(frame);
	bool inlined = frame->flags & FS_FRAME_INLINED;
	const char *remark = frame->flags & FS_FRAME_TAIL_CALL ? "tail call, " : "";
	const char *module =
		named && *frame->module
			? fs_page_format(page, "  (%s%s)", inlined ? "inlined, " : remark, frame->module)
			: "";
	const char *lead = reader->thread ? fs_page_format(page, "  #%-4" PRIu64 " ", reader->depth) : "    ";
	/* An inlined frame's place is that of the function which it lies in. The kernel's are not told. */
	if (!reader->thread || inlined || fs_frame_is_kernel(frame)) {
		put_fitted(page, lead, frame, "", module);
		return;
	}
	const Fs__Place *place = reader->thread->places[reader->frame];
	const char *offset = place->offset && !(frame->flags & FS_FRAME_SIGNAL)
				     ? fs_page_format(page, " +0x%" PRIx64, place->offset)
				     : "";
	if (!named && !frame->function_start)
		offset = fs_page_format(page, " at 0x%" PRIx64, place->address);
	put_fitted(page, lead, frame,
		   fs_page_format(page, "%s%s%s", *place->variant ? "." : "", place->variant, offset),
		   module);
}

static bool is_nameless_machinery(const struct fs_frame *frame)
{
	return (frame->flags & FS_FRAME_MACHINERY) && !fs_frame_is_named(frame);
}

/* A run of the runtime's frames without names takes one line, lest it drown the program's. */
static bool put_machinery(struct reader *reader, size_t end)
{
	const struct fs_stack *stack = reader->stack;
	const char *module = stack->frames[reader->frame]->module;
	if (reader->fold < stack->fold_count)
		end = FS_MIN(end, stack->folds[reader->fold].start);
	if (reader->inspected && reader->variable < reader->inspected->n_variables)
		end = FS_MIN(end, reader->inspected->variables[reader->variable]->frame);
	size_t count = 0;
	for (size_t i = reader->frame;
	     i < end && is_nameless_machinery(stack->frames[i]) && fs_equal(stack->frames[i]->module, module);
	     i++)
		count++;
	if (!reader->thread || count < 2)
		return false;
	fs_page_line(reader->page, "  #%-4" PRIu64 " [%zu frames of the runtime]  (%s)", reader->depth, count,
		     module);
	reader->frame += count;
	reader->depth += count;
	return true;
}

static void put_repeats(const struct reader *reader, size_t index, uint64_t round)
{
	struct fs_page *page = reader->page;
	const char *frames = round == 1 ? "frame" : fs_page_format(page, "%" PRIu64 " frames", round);
	const char *times = fs_page_number(page, reader->stack->folds[index].repeat);
	if (reader->thread)
		fs_page_line(page, "        ... last %s repeated %s times, %s bytes of stack", frames, times,
			     fs_page_number(page, reader->thread->stack->folds[index]->stack_bytes));
	else
		fs_page_line(page, "    ... last %s repeated up to %s times", frames, times);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by FS_FOLD_NESTING_MAX
static void put_range(struct reader *reader, size_t end)
{
	while (reader->frame < end) {
		if (put_machinery(reader, end))
			continue;
		if (!fold_starts_here(reader)) {
			put_frame(reader);
			for (const Fs__Variable *variable; (variable = next_variable(reader));)
				fs_page_line(reader->page, "          %s %s = %s%s",
					     variable->is_argument ? "arg  " : "local", variable->name,
					     variable->value,
					     *variable->type
						     ? fs_page_format(reader->page, "  (%s)", variable->type)
						     : "");
			reader->frame++;
			reader->depth++;
			continue;
		}
		size_t index = reader->fold++;
		const struct fs_fold *fold = &reader->stack->folds[index];
		uint64_t start = reader->depth;
		put_range(reader, fold->start + fold->length);
		put_repeats(reader, index, reader->depth - start);
		reader->depth = start + (reader->depth - start) * fold->repeat;
	}
}

static void put_stack(struct fs_page *page, const struct fs_stack *stack, const Fs__Thread *thread,
		      const Fs__InspectedThread *inspected)
{
	struct reader reader = { .page = page, .stack = stack, .thread = thread, .inspected = inspected };
	const char *indent = thread ? "        " : "    ";
	put_range(&reader, omitted_at(stack, thread));
	if (thread && thread->omitted_frames) {
		fs_page_line(page, "%s... %s frames that do not fold are omitted", indent,
			     fs_page_number(page, thread->omitted_frames));
		reader.depth += thread->omitted_frames;
		put_range(&reader, stack->frame_count);
	}
	if (stack->end != FS_END_ROOT)
		fs_page_line(page, "%s... cut: %s", indent, fs_stack_end_text(stack->end));
}

void fs_stack_text(struct fs_page *page, const struct fs_stack *stack, const Fs__Thread *thread)
{
	put_stack(page, stack, thread, NULL);
}

void fs_stack_text_with_variables(struct fs_page *page, const struct fs_stack *stack,
				  const Fs__InspectedThread *inspected)
{
	put_stack(page, stack, inspected->thread, inspected);
}
