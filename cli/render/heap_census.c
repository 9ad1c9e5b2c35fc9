/* `heap stat` and `heap list`. */
#include <inttypes.h>

#include "cli/render/heap.h"
#include "cli/render/table.h"
#include "common/base/clock.h"

enum {
	TYPE_WIDTH_MIN = 30
};

static const char *change_text(struct fs_page *page, int64_t change)
{
	uint64_t size = change < 0 ? 0 - (uint64_t)change : (uint64_t)change;
	return fs_page_format(page, "%s%s", change < 0 ? "-" : change ? "+" : "", fs_page_number(page, size));
}

static void put_growth(struct fs_page *page, const Fs__HeapReport *report)
{
	static const struct fs_column columns[] = { { "GROWTH", .right_aligned = true },
						    { "MORE", .right_aligned = true },
						    { "ROSE", .right_aligned = true },
						    { "BYTES", .right_aligned = true },
						    { "COUNT", .right_aligned = true },
						    { "TYPE", .holds_code = true,
						      .shrinks_to = TYPE_WIDTH_MIN },
						    { 0 } };
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < report->n_types; i++) {
		const Fs__HeapTally *type = report->types[i];
		FS_TABLE_ROW(
			&table, change_text(page, type->bytes_change), change_text(page, type->count_change),
			fs_page_format(page, "%u of %u", type->rises, report->intervals),
			fs_page_number(page, type->bytes), fs_page_number(page, type->count), type->name);
	}
	fs_table_finish(&table);
	fs_heap_more(page, report, report->n_types, "types");
	fs_page_paragraph(
		page, 0,
		fs_page_format(page, "Growth is in bytes, over %s. A leak rises in every interval.%s",
			       fs_page_seconds(page, (uint64_t)FS_MAX(report->watched_ns, 0)),
			       report->is_conservative ? "" : " Garbage counts until it is collected."));
}

static void put_types(struct fs_page *page, const Fs__HeapReport *report)
{
	const struct fs_column columns[] = { { "BYTES", .right_aligned = true },
					     { "COUNT", .right_aligned = true },
					     { .title = report->is_conservative ? "VTABLE" : "METHOD TABLE" },
					     { "TYPE", .holds_code = true, .shrinks_to = TYPE_WIDTH_MIN },
					     { 0 } };
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < report->n_types; i++) {
		const Fs__HeapTally *type = report->types[i];
		FS_TABLE_ROW(&table, fs_page_number(page, type->bytes), fs_page_number(page, type->count),
			     type->method_table ? fs_page_format(page, "0x%" PRIx64, type->method_table)
						: "-",
			     type->name);
	}
	fs_table_finish(&table);
	fs_heap_more(page, report, report->n_types, "types");
}

static struct fs_error *stat_text(struct fs_page *page, const Fs__HeapReport *report)
{
	static const struct fs_column columns[] = { { "BYTES", .right_aligned = true },
						    { "COUNT", .right_aligned = true },
						    { "FREE", .right_aligned = true },
						    { .title = "AREA" },
						    { 0 } };
	if (report->n_types)
		(report->intervals ? put_growth : put_types)(page, report);
	if (!report->n_areas)
		return NULL;
	if (report->n_types)
		fs_page_blank_line(page);
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < report->n_areas; i++) {
		const Fs__HeapTally *area = report->areas[i];
		FS_TABLE_ROW(&table, fs_page_number(page, area->bytes), fs_page_number(page, area->count),
			     fs_page_number(page, area->free_bytes), area->name);
	}
	fs_table_finish(&table);
	return NULL;
}

static struct fs_error *stat_json(struct fs_page *page, const Fs__HeapReport *report, json_t **ret)
{
	json_t *types = fs_heap_tallies_json("type", report->types, report->n_types);
	for (size_t i = 0; types && report->intervals && i < report->n_types; i++) {
		const Fs__HeapTally *type = report->types[i];
		page->text.failed |= json_object_update_new(
			json_array_get(types, i),
			FS_JSON_OBJECT({ "count_change", json_integer(type->count_change) },
				       { "bytes_change", json_integer(type->bytes_change) },
				       { "rises", fs_json_count(type->rises) }));
	}
	*ret = FS_JSON_OBJECT(
		{ "watched_seconds", report->intervals ? fs_json_seconds(report->watched_ns) : json_null() },
		{ "intervals", report->intervals ? fs_json_count(report->intervals) : json_null() },
		{ "types", types });
	return NULL;
}

static struct fs_error *list_text(struct fs_page *page, const Fs__HeapReport *report)
{
	static const struct fs_column columns[] = { { .title = "ADDRESS" },
						    { "BYTES", .right_aligned = true },
						    { .title = "AREA" },
						    { "TYPE", .holds_code = true,
						      .shrinks_to = TYPE_WIDTH_MIN },
						    { 0 } };
	if (!report->n_objects) {
		fs_page_line(page, "Nothing fits.");
		return NULL;
	}
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < report->n_objects; i++) {
		const Fs__HeapObject *object = report->objects[i];
		FS_TABLE_ROW(&table, fs_page_format(page, "0x%" PRIx64, object->address),
			     fs_page_number(page, object->bytes), object->area, object->type);
	}
	fs_table_finish(&table);
	fs_heap_more(page, report, report->n_objects, report->is_conservative ? "blocks" : "objects");
	return NULL;
}

static struct fs_error *list_json(struct fs_page *page FS_UNUSED, const Fs__HeapReport *report, json_t **ret)
{
	*ret = FS_JSON_OBJECT({ "objects", fs_heap_objects_json(report->objects, report->n_objects) });
	return NULL;
}

const struct fs_heap_renderer fs_heap_stat_renderer = { stat_text, stat_json };
const struct fs_heap_renderer fs_heap_list_renderer = { list_text, list_json };
