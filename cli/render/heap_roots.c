/* `heap root` and `heap why`. */
#include "cli/render/heap.h"

#define CONSERVATIVE                                                                                         \
	"The scan is conservative: any word that points into a block counts as a reference, so a root or a " \
	"step "                                                                                              \
	"may be a stale value or a number."

static void put_root(struct fs_page *page, const Fs__HeapRoot *root)
{
	fs_page_paragraph(page, 5, fs_page_format(page, "   Held by %s", root->where));
	for (size_t i = 0; i < root->n_path; i++) {
		const Fs__HeapObject *step = root->path[i];
		if (step->skipped)
			fs_page_line(page, "     -> ... %s more", fs_page_number(page, step->skipped));
		fs_page_line(page, "     -> %s%s%s", step->field, *step->field ? ": " : "",
			     fs_heap_object_text(page, step));
	}
	if (*root->explanation)
		fs_page_paragraph(page, 3, fs_page_format(page, "   %s", root->explanation));
}

static json_t *root_json(const Fs__HeapRoot *root)
{
	struct fs_frame frame = root->frame ? fs_frame_view(root->frame) : (struct fs_frame){ 0 };
	bool is_tier_known = root->is_optimised || root->is_unoptimised;
	return FS_JSON_OBJECT({ "kind", json_string(root->kind) }, { "where", json_string(root->where) },
			      { "explanation", fs_json_optional(root->explanation) },
			      { "tid", root->tid ? fs_json_count(root->tid) : json_null() },
			      { "thread_name", fs_json_optional(root->thread_name) },
			      { "frame", root->frame ? fs_json_frame(&frame) : json_null() },
			      { "place", fs_json_optional(root->place) },
			      { "variable", fs_json_optional(root->variable) },
			      { "temporary", json_boolean(root->is_temporary) },
			      { "optimised", is_tier_known ? json_boolean(root->is_optimised) : json_null() },
			      { "conservative", json_boolean(root->is_guess) },
			      { "path", fs_heap_objects_json(root->path, root->n_path) });
}

static void put_unread_roots(struct fs_page *page, const Fs__HeapReport *report)
{
	if (report->n_unread_roots)
		fs_page_line(page, "These sources of roots could not be read:");
	for (size_t i = 0; i < report->n_unread_roots; i++)
		fs_page_paragraph(page, 4, fs_page_format(page, "  - %s", report->unread_roots[i]));
}

static struct fs_error *roots_text(struct fs_page *page, const Fs__HeapReport *report)
{
	FS_TRY(fs_report_needs(report->n_objects ? report->objects : NULL, "object"));
	fs_page_line(page, "%s", fs_heap_object_text(page, report->objects[0]));
	for (size_t i = 0; i < report->n_roots; i++) {
		if (i)
			fs_page_blank_line(page);
		put_root(page, report->roots[i]);
	}
	fs_heap_more(page, report, report->n_roots, "roots");
	if (report->n_roots && report->is_conservative) {
		fs_page_blank_line(page);
		fs_page_paragraph(page, 0, CONSERVATIVE);
	}
	if (report->n_roots)
		return NULL;
	fs_page_paragraph(
		page, 0,
		report->is_conservative
			? "No root found: the block is leaked. Even a conservative scan finds no way to it."
			: "No root found. Unless one is hidden from a debugger, a collection will free it.");
	put_unread_roots(page, report);
	return NULL;
}

static struct fs_error *roots_json(struct fs_page *page FS_UNUSED, const Fs__HeapReport *report, json_t **ret)
{
	FS_TRY(fs_report_needs(report->n_objects ? report->objects : NULL, "object"));
	json_t *roots = json_array();
	for (size_t i = 0; i < report->n_roots; i++)
		roots = fs_json_append(roots, root_json(report->roots[i]));
	*ret = FS_JSON_OBJECT(
		{ "object", fs_heap_object_json(report->objects[0]) }, { "roots", roots },
		{ "leaked", report->is_conservative ? json_boolean(!report->n_roots) : json_null() },
		{ "unread_roots", fs_json_strings(report->unread_roots, report->n_unread_roots) });
	return NULL;
}

static void put_contents(struct fs_page *page, Fs__HeapTally *const *types, size_t count)
{
	for (size_t i = 0; i < count; i++)
		fs_page_line(page, "   %10s in %s %s", fs_page_size(page, types[i]->bytes),
			     fs_page_number(page, types[i]->count), types[i]->name);
}

static void put_holder(struct fs_page *page, const Fs__HeapReport *report, size_t index)
{
	const Fs__HeapHolder *holder = report->holders[index];
	const char *who = holder->count > 1
				  ? fs_page_format(page, "%s separate %s retain",
						   fs_page_number(page, holder->count), holder->object->type)
				  : fs_page_format(page, "%s retains", holder->object->type);
	fs_page_paragraph(page, 3,
			  fs_page_format(page, "%zu. %s %s in %s, %s of all that is rooted%s", index + 1, who,
					 fs_page_size(page, holder->retained_bytes),
					 fs_heap_count_text(page, report, holder->retained_count),
					 fs_page_percent(page, holder->retained_bytes, report->rooted->bytes),
					 holder->count > 1 ? "; the path is that of the largest" : ""));
	if (holder->retained_count > holder->count)
		put_contents(page, holder->contents, holder->n_contents);
	put_root(page, holder->root);
	fs_page_blank_line(page);
}

static struct fs_error *why_text(struct fs_page *page, const Fs__HeapReport *report)
{
	FS_TRY(fs_report_needs(report->rooted, "totals"));
	FS_TRY(fs_report_needs(report->unrooted, "totals"));
	for (size_t i = 0; i < report->n_holders; i++)
		put_holder(page, report, i);
	fs_heap_more(page, report, report->n_holders, "holders");
	fs_page_paragraph(page, 0,
			  fs_page_format(page, "Rooted: %s in %s. %s: %s in %s%s",
					 fs_page_size(page, report->rooted->bytes),
					 fs_heap_count_text(page, report, report->rooted->count),
					 report->is_conservative ? "Leaked, with no root" : "No root found",
					 fs_page_size(page, report->unrooted->bytes),
					 fs_heap_count_text(page, report, report->unrooted->count),
					 report->n_types ? ", of which" : "."));
	put_contents(page, report->types, report->n_types);
	put_unread_roots(page, report);
	if (report->is_conservative)
		fs_page_paragraph(page, 0, CONSERVATIVE);
	return NULL;
}

static json_t *holder_json(const Fs__HeapHolder *holder)
{
	return fs_json_merge(fs_heap_object_json(holder->object),
			     FS_JSON_OBJECT({ "count", fs_json_count(holder->count) },
					    { "retained_bytes", fs_json_count(holder->retained_bytes) },
					    { "retained_count", fs_json_count(holder->retained_count) },
					    { "contents", fs_heap_tallies_json("type", holder->contents,
									       holder->n_contents) },
					    { "root", root_json(holder->root) }));
}

static json_t *amount_json(const Fs__HeapTally *tally)
{
	return FS_JSON_OBJECT({ "count", fs_json_count(tally->count) },
			      { "bytes", fs_json_count(tally->bytes) });
}

static struct fs_error *why_json(struct fs_page *page FS_UNUSED, const Fs__HeapReport *report, json_t **ret)
{
	FS_TRY(fs_report_needs(report->rooted, "totals"));
	FS_TRY(fs_report_needs(report->unrooted, "totals"));
	json_t *holders = json_array();
	for (size_t i = 0; i < report->n_holders; i++)
		holders = fs_json_append(holders, holder_json(report->holders[i]));
	json_t *unrooted = fs_json_merge(
		amount_json(report->unrooted),
		FS_JSON_OBJECT({ "leaked", report->is_conservative ? json_true() : json_null() },
			       { "types", fs_heap_tallies_json("type", report->types, report->n_types) }));
	*ret = FS_JSON_OBJECT(
		{ "holders", holders }, { "rooted", amount_json(report->rooted) }, { "unrooted", unrooted },
		{ "unread_roots", fs_json_strings(report->unread_roots, report->n_unread_roots) });
	return NULL;
}

const struct fs_heap_renderer fs_heap_root_renderer = { roots_text, roots_json };
const struct fs_heap_renderer fs_heap_why_renderer = { why_text, why_json };
