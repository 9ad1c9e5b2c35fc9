#include "agent/inspect/heap/heap.h"

#include <inttypes.h>

#include "agent/inspect/heap/inquiry.h"
#include "agent/inspect/threads_listing.h"
#include "common/base/text.h"

static const struct question {
	const char *name;
	fs_question_fn *answer;
} questions[] = {
	{ "stat", fs_inquire_stat }, { "list", fs_inquire_list }, { "root", fs_inquire_root },
	{ "why", fs_inquire_why },   { "show", fs_inquire_show }, { "exceptions", fs_inquire_exceptions },
};

static void fs_cleanup_inquiry(struct fs_inquiry *inquiry)
{
	fs_frame_table_fini(&inquiry->table);
	fs_graph_fini(&inquiry->graph);
	fs_heap_visit_close(&inquiry->visit);
}

struct fs_error *fs_inquiry_rows(struct fs_inquiry *inquiry, size_t total, size_t most, size_t *ret)
{
	struct fs_heap *heap = &inquiry->visit.heap;
	size_t wanted = FS_MIN(total, inquiry->request->limit ?: SIZE_MAX);
	inquiry->report->total_rows = total;
	*ret = FS_MIN(wanted, most);
	return wanted > most ? fs_heap_say(heap, &heap->notes, "Only %zu rows fit an answer.", most) : NULL;
}

struct fs_error *fs_inquiry_find(struct fs_inquiry *inquiry, uint32_t *ret)
{
	static const char remedy[] =
		"take the address from a new 'heap list', or ask 'heap why', which needs none";
	const struct fs_heap *heap = &inquiry->visit.heap;
	uint64_t address = inquiry->request->address;
	const char *cause = !inquiry->visit.subject		  ? "it is of another process or moment"
			    : inquiry->visit.ops->is_conservative ? "it may have been freed"
								  : "it may have been collected or moved";
	*ret = fs_heap_find(heap, address);
	if (*ret == FS_NO_OBJECT)
		return fs_error_remedy(
			fs_error_new(FS_GONE, "no object is at 0x%" PRIx64 "%s: %s", address,
				     heap->is_partial ? " in what could be read of the heap" : "", cause),
			remedy);
	Fs__HeapReport *report = inquiry->report;
	FS_NEED(FS_ARENA_NEW(inquiry->arena, report->objects, 1));
	FS_TRY(fs_heap_visit_object(&inquiry->visit, *ret, &report->objects[report->n_objects++]));
	const Fs__HeapObject *object = report->objects[0];
	if (object->address == address)
		return NULL;
	return fs_error_remedy(fs_error_new(FS_GONE,
					    "no object begins at 0x%" PRIx64
					    ", which lies inside the %.200s at 0x%" PRIx64 ": %s",
					    address, object->type, object->address, cause),
			       remedy);
}

static struct fs_error *add_areas(struct fs_inquiry *inquiry)
{
	const struct fs_heap *heap = &inquiry->visit.heap;
	Fs__HeapReport *report = inquiry->report;
	if (heap->sieve.seeks)
		return NULL;
	FS_NEED(FS_ARENA_NEW(inquiry->arena, report->areas, heap->areas.count));
	FS_ARRAY_EACH(area, &heap->areas) {
		Fs__HeapTally *tally;
		FS_NEED(FS_MESSAGE_NEW(inquiry->arena, tally, heap_tally));
		tally->name = area->name;
		tally->count = area->count;
		tally->bytes = area->bytes;
		tally->free_count = area->free_count;
		tally->free_bytes = area->free_bytes;
		report->areas[report->n_areas++] = tally;
	}
	return NULL;
}

static struct fs_error *emit(struct fs_inquiry *inquiry)
{
	struct fs_heap_visit *visit = &inquiry->visit;
	struct fs_heap *heap = &visit->heap;
	const struct fs_remains *remains = &visit->snapshot->remains;
	const struct fs_core *core = remains->core;
	Fs__HeapReport *report = inquiry->report;
	if (core && (core->bytes->size < core->whole_size || core->bytes->is_damaged))
		FS_TRY(fs_heap_say(heap, &heap->notes,
				   "The core is truncated or damaged. For a whole one, " FS_CORE_CUT_REMEDY
				   "."));
	FS_NEED((report->program = fs_text_clean(inquiry->arena, fs_path_name(remains->process.executable),
						 FS_MODULE_MAX)) &&
		(report->description =
			 fs_text_clean(inquiry->arena, heap->description ?: "", FS_STRING_MAX)));
	report->pid = (uint32_t)remains->process.pid;
	report->started_ns = core ? core->bytes->written.tv_sec * FS_SECOND + core->bytes->written.tv_nsec
				  : visit->subject->started;
	report->runtime = visit->runtime;
	report->is_conservative = visit->ops->is_conservative;
	report->is_partial = heap->is_partial;
	report->pause_ns = visit->longest_pause;
	report->pauses = visit->pauses;
	report->notes = heap->notes.items;
	report->n_notes = heap->notes.count;
	report->unread_roots = heap->gaps.items;
	report->n_unread_roots = heap->gaps.count;
	FS_TRY(add_areas(inquiry));
	FS_TRY(fs_frame_table_export(&inquiry->table, &report->frames, &report->n_frames));
	Fs__InspectEvent event = FS__INSPECT_EVENT__INIT;
	event.heap = report;
	return fs_inspection_emit(visit->inspection, &event);
}

struct fs_error *fs_inspect_heap(struct fs_inspection *inspection)
{
	const Fs__HeapRequest *request = inspection->request->heap;
	const struct question *question = questions;
	while (question < questions + FS_COUNT(questions) && !fs_equal(question->name, request->question))
		question++;
	if (question == questions + FS_COUNT(questions))
		return fs_error_remedy(fs_error_new(FS_UNSUPPORTED, "this agent does not know 'heap %.40s'",
						    request->question),
				       "use the same version of fleetstack and fleetstack-agent");

	fs_modules_set_needs(inspection->modules,
			     (struct fs_source_needs){ .is_patient = true, .variables = true });
	bool is_core = inspection->request->target->core_file.len;
	FS_AUTO(subject) struct fs_subject subject = { 0 };
	FS_AUTO(snapshot) struct fs_snapshot snapshot = { 0 };
	FS_TRY(is_core ? fs_open_requested_core(inspection, &snapshot.remains)
		       : fs_subject_find(inspection, &subject));
	FS_AUTO(inquiry)
	struct fs_inquiry inquiry = { .request = request,
				      .arena = inspection->arena,
				      .visit = { inspection, &snapshot, is_core ? NULL : &subject,
						 request->max_pause_ns, .context = &inquiry },
				      .table.arena = inspection->arena };
	FS_NEED(FS_MESSAGE_NEW(inquiry.arena, inquiry.report, heap_report));
	FS_TRY(fs_heap_visit_open(&inquiry.visit, request->native));
	FS_TRY(question->answer(&inquiry));
	return emit(&inquiry);
}
