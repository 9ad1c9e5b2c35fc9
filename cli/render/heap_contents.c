/* `heap show` and `heap exceptions`. */
#include <inttypes.h>

#include "cli/render/heap.h"
#include "cli/render/table.h"
#include "cli/render/traces.h"

enum {
	TYPE_WIDTH_MIN = 16
};

static struct fs_error *show_text(struct fs_page *page, const Fs__HeapReport *report)
{
	static const struct fs_column columns[] = { { "OFFSET", .right_aligned = true },
						    { .title = "NAME" },
						    { "TYPE", .holds_code = true,
						      .shrinks_to = TYPE_WIDTH_MIN },
						    { "VALUE", .wraps = true },
						    { 0 } };
	FS_TRY(fs_report_needs(report->n_objects ? report->objects : NULL, "object"));
	fs_page_line(page, "%s, in %s", fs_heap_object_text(page, report->objects[0]),
		     report->objects[0]->area);
	if (!report->n_fields)
		return NULL;
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < report->n_fields; i++) {
		const Fs__HeapField *field = report->fields[i];
		FS_TABLE_ROW(&table, fs_page_format(page, "0x%" PRIx64, field->offset), field->name,
			     field->type, field->value);
	}
	fs_table_finish(&table);
	fs_heap_more(page, report, report->n_fields, "values");
	return NULL;
}

static struct fs_error *show_json(struct fs_page *page FS_UNUSED, const Fs__HeapReport *report, json_t **ret)
{
	FS_TRY(fs_report_needs(report->n_objects ? report->objects : NULL, "object"));
	json_t *fields = json_array();
	for (size_t i = 0; i < report->n_fields; i++) {
		const Fs__HeapField *field = report->fields[i];
		fields = fs_json_append(
			fields, FS_JSON_OBJECT({ "name", json_string(field->name) },
					       { "type", json_string(field->type) },
					       { "value", json_string(field->value) },
					       { "offset", fs_json_count(field->offset) },
					       { "object", field->object ? fs_heap_object_json(field->object)
									 : json_null() }));
	}
	*ret = FS_JSON_OBJECT({ "object", fs_heap_object_json(report->objects[0]) }, { "fields", fields });
	return NULL;
}

/* One list for each exception of the report. */
static struct fs_error *decode(struct fs_arena *arena, const Fs__HeapReport *report,
			       struct fs_exceptions **ret)
{
	struct fs_frame *frames = NULL;
	FS_TRY(fs_frames_decode(arena, report->frames, report->n_frames, &frames));
	FS_NEED(FS_ARENA_NEW(arena, *ret, report->n_exceptions));
	for (size_t i = 0; i < report->n_exceptions; i++) {
		Fs__Crash holder = FS__CRASH__INIT;
		holder.exception = report->exceptions[i]->exception;
		holder.inner_exceptions = report->exceptions[i]->inner_exceptions;
		holder.n_inner_exceptions = report->exceptions[i]->n_inner_exceptions;
		holder.n_frames = report->n_frames;
		FS_TRY(fs_exceptions_decode(arena, &holder, frames, &(*ret)[i]));
	}
	return NULL;
}

static struct fs_error *exceptions_text(struct fs_page *page, const Fs__HeapReport *report)
{
	static const struct fs_column columns[] = { { "COUNT", .right_aligned = true },
						    { .title = "TYPE" },
						    { 0 } };
	struct fs_exceptions *all = NULL;
	FS_TRY(decode(page->arena, report, &all));
	if (!report->n_types) {
		fs_page_line(page, "No exception is on the heap.");
		return NULL;
	}
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < report->n_types; i++)
		FS_TABLE_ROW(&table, fs_page_number(page, report->types[i]->count), report->types[i]->name);
	fs_table_finish(&table);
	for (size_t i = 0; i < report->n_exceptions; i++)
		fs_traces_text_under(
			page, fs_page_format(page, "0x%" PRIx64, report->exceptions[i]->object->address),
			&all[i]);
	if (report->n_exceptions < report->total_rows)
		fs_page_blank_line(page);
	fs_heap_more(page, report, report->n_exceptions, "exceptions");
	return NULL;
}

static struct fs_error *exceptions_json(struct fs_page *page, const Fs__HeapReport *report, json_t **ret)
{
	struct fs_exceptions *all = NULL;
	FS_TRY(decode(page->arena, report, &all));
	json_t *exceptions = json_array();
	for (size_t i = 0; i < report->n_exceptions; i++)
		exceptions = fs_json_append(exceptions,
					    fs_json_merge(fs_heap_object_json(report->exceptions[i]->object),
							  fs_traces_json_whole(page, &all[i])));
	*ret = FS_JSON_OBJECT({ "types", fs_heap_tallies_json("type", report->types, report->n_types) },
			      { "exceptions", exceptions });
	return NULL;
}

const struct fs_heap_renderer fs_heap_show_renderer = { show_text, show_json };
const struct fs_heap_renderer fs_heap_exceptions_renderer = { exceptions_text, exceptions_json };
