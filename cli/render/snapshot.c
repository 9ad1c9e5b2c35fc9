#include "cli/render/awaits.h"
#include "cli/render/groups.h"
#include "cli/render/heap.h"
#include "cli/render/output.h"
#include "common/base/clock.h"
#include "common/base/hash.h"

const char *fs_process_text(struct fs_page *page, const struct fs_view *view,
			    const Fs__ProcessIdentity *process)
{
	return fs_page_format(page, "%s (PID %u%s)%s%s", *process->program ? process->program : "a process",
			      process->pid, process->is_32_bit ? ", 32-bit" : "", view->remote ? " on " : "",
			      view->remote ? view->host : "");
}

const char *fs_thread_text(struct fs_page *page, uint32_t tid, uint32_t inner_tid, const char *name)
{
	return fs_page_format(page, "%u%s%s", tid, *name ? fs_page_format(page, " \"%s\"", name) : "",
			      inner_tid ? fs_page_format(page, " (%u in its namespace)", inner_tid) : "");
}

const char *fs_short_time_text(struct fs_page *page, int64_t duration)
{
	if (duration >= FS_SECOND)
		return fs_page_seconds(page, (uint64_t)duration);
	if (duration > 0 && duration < FS_MILLISECOND)
		return fs_page_format(page, "%.0f µs", (double)duration / 1000);
	return fs_page_format(page, "%.*f ms", duration > 0 && duration < 10 * FS_MILLISECOND,
			      (double)duration / FS_MILLISECOND);
}

struct fs_error *fs_snapshot_decode(struct fs_arena *arena, const Fs__Snapshot *snapshot,
				    struct fs_stack **ret)
{
	FS_TRY(fs_report_needs(snapshot->process, "process"));
	struct fs_frame *frames = NULL;
	FS_TRY(fs_frames_decode(arena, snapshot->frames, snapshot->n_frames, &frames));
	FS_NEED(FS_ARENA_NEW(arena, *ret, snapshot->n_threads));
	for (size_t i = 0; i < snapshot->n_threads; i++) {
		const Fs__InspectedThread *inspected = snapshot->threads[i];
		FS_TRY(fs_report_needs(inspected->thread, "thread"));
		FS_TRY(fs_inspected_thread_decode(arena, inspected->thread, frames, snapshot->n_frames,
						  &(*ret)[i]));
		for (size_t j = 1; j < inspected->n_variables; j++)
			if (inspected->variables[j]->frame < inspected->variables[j - 1]->frame)
				return fs_error_new(FS_MALFORMED,
						    "the variables of thread %u are out of order",
						    inspected->thread->tid);
	}
	return NULL;
}

/* "sleeping in futex on 0x7f10, held by thread 8134"; it may be empty. */
static const char *doing(struct fs_page *page, const Fs__InspectedThread *inspected)
{
	const Fs__Wait *wait = inspected->wait;
	const char *state = inspected->thread->crashed ? "crashed" : inspected->state;
	if (!wait)
		return state;
	return fs_page_format(
		page, "%s%s%s%s%s%s", *state ? state : "waiting", *wait->system_call ? " in " : "",
		wait->system_call, *wait->object ? " on " : "", wait->object,
		wait->owner_tid ? fs_page_format(page, ", waiting for thread %u", wait->owner_tid) : "");
}

static void put_likeness(struct fs_buffer *key, const Fs__InspectedThread *inspected)
{
	const Fs__Thread *thread = inspected->thread;
	fs_key_put_stack(key, thread->stack);
	fs_buffer_put_varint(key, thread->crashed);
	fs_buffer_put_varint(key, thread->omitted_frames);
	for (size_t i = 0; i < thread->n_places; i++)
		fs_buffer_put_varint(key, thread->places[i]->address);
	for (size_t i = 0; i < inspected->n_variables; i++) {
		fs_buffer_put_varint(key, inspected->variables[i]->frame);
		fs_hash_put_text(key, inspected->variables[i]->value);
	}
	fs_buffer_put_varint(key, inspected->n_objects ? thread->tid : 0);
}

static const char *name_threads(struct fs_page *page, const Fs__Snapshot *snapshot,
				const struct fs_group *group)
{
	FS_AUTO(buffer) struct fs_buffer names = { 0 };
	FS_ARRAY_EACH(index, &group->items) {
		const Fs__InspectedThread *inspected = snapshot->threads[*index];
		fs_buffer_printf(&names, "%s%s", names.size ? ", " : "",
				 fs_thread_text(page, inspected->thread->tid, inspected->inner_tid,
						inspected->thread->name));
	}
	page->text.failed |= names.failed;
	return fs_page_format(page, "%s", fs_buffer_text(&names));
}

/* Threads that share a stack may still wait on different things. */
static struct fs_error *put_heading(struct fs_page *page, const Fs__Snapshot *snapshot,
				    const struct fs_group *alike)
{
	FS_AUTO(groups) struct fs_groups waits = { 0 };
	FS_ARRAY_EACH(index, &alike->items) {
		fs_hash_put_text(&waits.key, doing(page, snapshot->threads[*index]));
		FS_TRY(fs_groups_add(&waits, *index));
	}
	FS_MAP_EACH(struct fs_group, group, &waits.by_key) {
		const char *what = doing(page, snapshot->threads[group->items.items[0]]);
		const char *noun = group->items.count == 1
					   ? "Thread"
					   : fs_page_format(page, "%zu threads:", group->items.count);
		fs_page_paragraph(page, 4,
				  fs_page_format(page, "%s %s%s%s", noun, name_threads(page, snapshot, group),
						 *what ? ": " : "", what));
	}
	return NULL;
}

static void put_summary(struct fs_page *page, const struct fs_view *view, const Fs__Snapshot *snapshot)
{
	const char *pause = snapshot->pause_ns > 0
				    ? fs_page_format(page, ", paused for %s",
						     fs_short_time_text(page, snapshot->pause_ns))
				    : "";
	fs_page_field(page, "Process",
		      fs_page_format(page, "%s, %s%s", fs_process_text(page, view, snapshot->process),
				     fs_page_count(page, snapshot->n_threads, "thread", "threads"), pause));
	fs_page_field(page, "Signal", snapshot->signal);
	for (size_t i = 0; i < snapshot->n_notes; i++)
		fs_page_field(page, i ? "" : "Notes", snapshot->notes[i]);
}

static void put_objects(struct fs_page *page, const Fs__InspectedThread *inspected)
{
	if (inspected->n_objects)
		fs_page_line(page,
			     "  Objects in its registers and on its stack; a stale word keeps none alive:");
	for (size_t i = 0; i < inspected->n_objects; i++)
		fs_page_line(page, "    %-14s  %s", inspected->objects[i]->place,
			     fs_heap_object_text(page, inspected->objects[i]));
}

static struct fs_error *snapshot_text(struct fs_page *page, const struct fs_view *view,
				      const Fs__Snapshot *snapshot, const struct fs_stack *stacks)
{
	put_summary(page, view, snapshot);
	FS_AUTO(groups) struct fs_groups groups = { 0 };
	for (size_t i = 0; i < snapshot->n_threads; i++) {
		put_likeness(&groups.key, snapshot->threads[i]);
		FS_TRY(fs_groups_add(&groups, i));
	}
	FS_MAP_EACH(struct fs_group, group, &groups.by_key) {
		size_t first = group->items.items[0];
		fs_page_blank_line(page);
		FS_TRY(put_heading(page, snapshot, group));
		fs_stack_text_with_variables(page, &stacks[first], snapshot->threads[first]);
		put_objects(page, snapshot->threads[first]);
	}
	if (view->awaits)
		fs_awaits_text(page, snapshot);
	return NULL;
}

static json_t *wait_json(const Fs__Wait *wait)
{
	if (!wait)
		return json_null();
	return FS_JSON_OBJECT(
		{ "system_call", json_string(wait->system_call) },
		{ "object", fs_json_optional(wait->object) },
		{ "owner_tid", wait->owner_tid ? fs_json_count(wait->owner_tid) : json_null() });
}

static json_t *thread_json(struct fs_page *page, const struct fs_view *view,
			   const Fs__InspectedThread *inspected, const struct fs_stack *stack)
{
	const Fs__Thread *thread = inspected->thread;
	json_t *identity = FS_JSON_OBJECT(
		{ "tid", fs_json_count(thread->tid) },
		{ "inner_tid", inspected->inner_tid ? fs_json_count(inspected->inner_tid) : json_null() },
		{ "name", json_string(thread->name) },
		{ "crashed", thread->crashed ? json_true() : json_null() },
		{ "state", fs_json_optional(inspected->state) }, { "wait", wait_json(inspected->wait) },
		{ "objects", view->objects ? fs_heap_objects_json(inspected->objects, inspected->n_objects)
					   : json_null() });
	return fs_json_merge(identity, view->locals ? fs_stack_json_with_variables(page, stack, inspected)
						    : fs_stack_json(page, stack, thread));
}

struct fs_error *fs_snapshot_render(struct fs_page *page, const struct fs_view *view,
				    const Fs__Snapshot *snapshot)
{
	struct fs_stack *stacks = NULL;
	FS_TRY(fs_snapshot_decode(page->arena, snapshot, &stacks));
	FS_TRY(fs_awaits_check(snapshot));
	if (!view->json)
		return snapshot_text(page, view, snapshot, stacks);
	json_t *threads = json_array();
	for (size_t i = 0; i < snapshot->n_threads; i++)
		threads = fs_json_append(threads, thread_json(page, view, snapshot->threads[i], &stacks[i]));
	fs_page_json(page,
		     FS_JSON_OBJECT({ "host", json_string(view->host) },
				    { "pid", fs_json_count(snapshot->process->pid) },
				    { "program", json_string(snapshot->process->program) },
				    { "bits", json_integer(snapshot->process->is_32_bit ? 32 : 64) },
				    { "signal", fs_json_optional(snapshot->signal) },
				    { "pause_seconds", fs_json_seconds(snapshot->pause_ns) },
				    { "notes", fs_json_strings(snapshot->notes, snapshot->n_notes) },
				    { "threads", threads },
				    { "awaits", view->awaits ? fs_awaits_json(snapshot) : json_null() }),
		     false);
	return NULL;
}
