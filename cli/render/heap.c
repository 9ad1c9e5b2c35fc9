/* What all answers about a heap share. */
#include "cli/render/heap.h"

#include <inttypes.h>

#include "cli/render/output.h"

json_t *fs_heap_object_json(const Fs__HeapObject *object)
{
	return FS_JSON_OBJECT(
		{ "address", fs_address_json(object->address) }, { "type", json_string(object->type) },
		{ "bytes", fs_json_count(object->bytes) }, { "area", fs_json_optional(object->area) },
		{ "field", fs_json_optional(object->field) },
		{ "skipped", object->skipped ? fs_json_count(object->skipped) : json_null() },
		{ "place", fs_json_optional(object->place) });
}

json_t *fs_heap_objects_json(Fs__HeapObject *const *objects, size_t count)
{
	json_t *array = json_array();
	for (size_t i = 0; i < count; i++)
		array = fs_json_append(array, fs_heap_object_json(objects[i]));
	return array;
}

json_t *fs_heap_tallies_json(const char *key, Fs__HeapTally *const *tallies, size_t count)
{
	json_t *array = json_array();
	for (size_t i = 0; i < count; i++) {
		const Fs__HeapTally *tally = tallies[i];
		array = fs_json_append(
			array, FS_JSON_OBJECT({ key, json_string(tally->name) },
					      { "count", fs_json_count(tally->count) },
					      { "bytes", fs_json_count(tally->bytes) },
					      { "method_table", tally->method_table
									? fs_address_json(tally->method_table)
									: json_null() }));
	}
	return array;
}

const char *fs_heap_object_text(struct fs_page *page, const Fs__HeapObject *object)
{
	return fs_page_format(page, "%s 0x%" PRIx64 ", %s", object->type, object->address,
			      fs_page_size(page, object->bytes));
}

const char *fs_heap_count_text(struct fs_page *page, const Fs__HeapReport *report, uint64_t count)
{
	return report->is_conservative ? fs_page_count(page, count, "block", "blocks")
				       : fs_page_count(page, count, "object", "objects");
}

void fs_heap_more(struct fs_page *page, const Fs__HeapReport *report, size_t shown, const char *things)
{
	if (shown < report->total_rows)
		fs_page_line(page, "%zu of %s %s; --limit sets how many.", shown,
			     fs_page_number(page, report->total_rows), things);
}

struct fs_error *fs_heap_report_check(const Fs__HeapReport *report)
{
	for (size_t i = 0; i < report->n_holders; i++) {
		FS_TRY(fs_report_needs(report->holders[i]->object, "holder"));
		FS_TRY(fs_report_needs(report->holders[i]->root, "root"));
	}
	for (size_t i = 0; i < report->n_exceptions; i++) {
		FS_TRY(fs_report_needs(report->exceptions[i]->object, "object"));
		FS_TRY(fs_report_needs(report->exceptions[i]->exception, "exception"));
	}
	return NULL;
}

static Fs__HeapTally total_of(const Fs__HeapReport *report)
{
	Fs__HeapTally total = FS__HEAP_TALLY__INIT;
	for (size_t i = 0; i < report->n_areas; i++) {
		total.count += report->areas[i]->count;
		total.bytes += report->areas[i]->bytes;
		total.free_count += report->areas[i]->free_count;
		total.free_bytes += report->areas[i]->free_bytes;
	}
	return total;
}

static void put_heading(struct fs_page *page, const struct fs_view *view, const Fs__HeapReport *report)
{
	Fs__ProcessIdentity process = FS__PROCESS_IDENTITY__INIT;
	process.pid = report->pid;
	process.program = report->program;
	const char *pause = fs_short_time_text(page, report->pause_ns);
	fs_page_field(page, "Process",
		      fs_page_format(page, "%s%s", fs_process_text(page, view, &process),
				     report->pauses > 1
					     ? fs_page_format(page, ", paused %u times, for at most %s",
							      report->pauses, pause)
				     : report->pauses ? fs_page_format(page, ", paused for %s", pause)
						      : ""));
	Fs__HeapTally total = total_of(report);
	const char *content =
		fs_page_format(page, ": %s%s in %s, and %s free", report->is_partial ? "at least " : "",
			       fs_page_size(page, total.bytes), fs_heap_count_text(page, report, total.count),
			       fs_page_size(page, total.free_bytes));
	fs_page_field(page, "Heap",
		      fs_page_format(page, "%s%s", report->description, report->n_areas ? content : ""));
	if (report->is_partial)
		fs_page_field(page, "Partial",
			      "Some of the heap could not be read, and is in no figure here.");
	for (size_t i = 0; i < report->n_notes; i++)
		fs_page_field(page, i ? "" : "Notes", report->notes[i]);
	fs_page_blank_line(page);
}

static json_t *area_json(const Fs__HeapTally *area)
{
	return FS_JSON_OBJECT(
		{ "name", fs_json_optional(area->name) }, { "count", fs_json_count(area->count) },
		{ "bytes", fs_json_count(area->bytes) }, { "free_count", fs_json_count(area->free_count) },
		{ "free_bytes", fs_json_count(area->free_bytes) });
}

static json_t *heading_json(const struct fs_view *view, const Fs__HeapReport *report)
{
	Fs__HeapTally total = total_of(report);
	json_t *areas = json_array();
	for (size_t i = 0; i < report->n_areas; i++)
		areas = fs_json_append(areas, area_json(report->areas[i]));
	return FS_JSON_OBJECT(
		{ "host", json_string(view->host) }, { "pid", fs_json_count(report->pid) },
		{ "program", json_string(report->program) }, { "runtime", json_string(report->runtime) },
		{ "heap", json_string(report->description) },
		{ "conservative", json_boolean(report->is_conservative) },
		{ "partial", json_boolean(report->is_partial) },
		{ "pause_seconds", fs_json_seconds(report->pause_ns) },
		{ "pauses", fs_json_count(report->pauses) },
		{ "notes", fs_json_strings(report->notes, report->n_notes) },
		{ "total_rows", fs_json_count(report->total_rows) },
		{ "total", report->n_areas ? area_json(&total) : json_null() }, { "areas", areas });
}

struct fs_error *fs_heap_render(struct fs_page *page, const struct fs_view *view,
				const struct fs_heap_renderer *renderer, const Fs__HeapReport *report)
{
	if (!view->json) {
		put_heading(page, view, report);
		return renderer->text(page, report);
	}
	json_t *answer = NULL;
	FS_TRY(renderer->json(page, report, &answer));
	fs_page_json(page, fs_json_merge(heading_json(view, report), answer), false);
	return NULL;
}
