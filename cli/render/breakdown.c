/* CPU time split among hosts, services and the like, or among a function's callers or callees. */
#include <ctype.h>

#include "cli/render/cores.h"
#include "cli/render/names.h"
#include "cli/render/profile.h"
#include "cli/render/render.h"
#include "cli/render/table.h"
#include "common/base/text.h"

enum {
	TITLE_MAX = 16
};

static struct fs_error *check_groups(const Fs__GroupsReply *reply)
{
	for (size_t i = 0; i < reply->n_groups; i++)
		FS_TRY(fs_reply_needs(reply->groups[i]->hottest, "frame"));
	return fs_reply_needs(reply->coverage, "coverage");
}

static struct fs_error *groups_text(struct fs_page *page, const void *message)
{
	const Fs__GroupsReply *reply = message;
	FS_TRY(check_groups(reply));
	char title[TITLE_MAX + 1] = "";
	for (size_t i = 0; i < TITLE_MAX && reply->by[i]; i++)
		title[i] = isgraph((unsigned char)reply->by[i]) ? (char)toupper((unsigned char)reply->by[i])
								: '?';
	const struct fs_column columns[] = {
		{ .title = "CPU", .right_aligned = true },
		{ .title = "CORES", .right_aligned = true },
		{ .title = "TREND" },
		{ .title = "HOSTS", .right_aligned = true },
		{ .title = title, .shrinks_to = TITLE_MAX },
		{ .title = "SELF", .right_aligned = true },
		{ .title = "HOTTEST FUNCTION", .shrinks_to = 20, .holds_code = true },
		{ 0 },
	};
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < reply->n_groups; i++) {
		const Fs__Group *group = reply->groups[i];
		struct fs_frame frame = fs_frame_view(group->hottest);
		FS_TABLE_ROW(&table, fs_page_percent(page, group->cpu_ns, reply->coverage->cpu_ns),
			     fs_page_cores(page, group->cpu_ns, reply->coverage->span_ns),
			     fs_page_trend(page, group->trend, group->n_trend),
			     fs_page_number(page, group->hosts), fs_group_label(group->name),
			     fs_page_percent(page, group->hottest_ns, group->cpu_ns),
			     fs_frame_label(page, &frame));
	}
	if (reply->n_groups)
		fs_table_finish(&table);
	fs_page_more(page, reply->n_groups, reply->scope, "rows");
	fs_page_load(page, reply->coverage);
	fs_coverage_text(page, reply->coverage);
	return NULL;
}

static struct fs_error *groups_json(struct fs_page *page FS_UNUSED, const void *message, json_t **ret)
{
	const Fs__GroupsReply *reply = message;
	FS_TRY(check_groups(reply));
	json_t *groups = json_array();
	for (size_t i = 0; i < reply->n_groups; i++) {
		const Fs__Group *group = reply->groups[i];
		struct fs_frame frame = fs_frame_view(group->hottest);
		json_t *hottest = fs_json_merge(
			fs_json_frame(&frame),
			FS_JSON_OBJECT(
				{ "self_percent", json_real(fs_percent(group->hottest_ns, group->cpu_ns)) }));
		groups = fs_json_append(
			groups,
			FS_JSON_OBJECT(
				{ "name", json_string(group->name) },
				{ "percent", json_real(fs_percent(group->cpu_ns, reply->coverage->cpu_ns)) },
				{ "cores", fs_cores_json(group->cpu_ns, reply->coverage->span_ns) },
				{ "samples", fs_json_count(group->samples) },
				{ "cpu_seconds", fs_json_seconds((int64_t)group->cpu_ns) },
				{ "hosts", fs_json_count(group->hosts) },
				{ "trend", fs_trend_json(group->trend, group->n_trend) },
				{ "hottest", hottest }));
	}
	*ret = FS_JSON_OBJECT({ "coverage", fs_coverage_json(reply->coverage) },
			      { "by", json_string(reply->by) }, { "groups", groups });
	return NULL;
}

const struct fs_renderer fs_groups_renderer = { groups_text, groups_json };

static struct fs_error *check_calls(const Fs__CallsReply *reply)
{
	if (reply->function || reply->n_calls)
		FS_TRY(fs_reply_needs(reply->function ? reply->function->frame : NULL, "function"));
	return fs_reply_needs(reply->coverage, "coverage");
}

static const char *call_label(struct fs_page *page, const Fs__Call *call)
{
	if (fs_equal(call->kind, "recursion"))
		return "(itself, recursively)";
	if (!call->frame)
		return fs_equal(call->kind, "self")   ? "(its own code)"
		       : fs_equal(call->kind, "root") ? "(none: the thread starts here)"
						      : "(unknown: the stack is cut short)";
	struct fs_frame frame = fs_frame_view(call->frame);
	return fs_frame_label(page, &frame);
}

static void put_calls(struct fs_page *page, const Fs__CallsReply *reply)
{
	const struct fs_column columns[] = {
		{ .title = "OF IT", .right_aligned = true },
		{ .title = "OF ALL", .right_aligned = true },
		{ .title = "CORES", .right_aligned = true },
		{ .title = "MODULE", .shrinks_to = 12 },
		{ .title = reply->callees ? "CALLEE" : "CALLER", .shrinks_to = 40, .holds_code = true },
		{ 0 },
	};
	const Fs__Function *function = reply->function;
	const Fs__Coverage *coverage = reply->coverage;
	struct fs_frame own = fs_frame_view(function->frame);
	fs_page_styled_line(page, FS_STYLE_HEADING, "%s",
			    fs_page_shorten(page, fs_frame_label(page, &own), page->width));
	fs_page_paragraph(page, 2,
			  fs_page_format(page, "%s total, %s self, %s cores, %s%s%s",
					 fs_page_percent(page, function->total_ns, coverage->cpu_ns),
					 fs_page_percent(page, function->self_ns, coverage->cpu_ns),
					 fs_page_cores(page, function->total_ns, coverage->span_ns),
					 fs_page_count(page, function->hosts, "host", "hosts"),
					 *own.module ? ", in " : "", own.module));
	fs_page_blank_line(page);
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < reply->n_calls; i++) {
		const Fs__Call *call = reply->calls[i];
		FS_TABLE_ROW(&table, fs_page_percent(page, call->cpu_ns, function->total_ns),
			     fs_page_percent(page, call->cpu_ns, coverage->cpu_ns),
			     fs_page_cores(page, call->cpu_ns, coverage->span_ns),
			     call->frame ? call->frame->module : "", call_label(page, call));
	}
	fs_table_finish(&table);
}

static struct fs_error *calls_text(struct fs_page *page, const void *message)
{
	const Fs__CallsReply *reply = message;
	FS_TRY(check_calls(reply));
	if (reply->n_calls)
		put_calls(page, reply);
	fs_page_more(page, reply->n_calls, reply->scope, reply->callees ? "callees" : "callers");
	fs_coverage_text(page, reply->coverage);
	return NULL;
}

static struct fs_error *calls_json(struct fs_page *page FS_UNUSED, const void *message, json_t **ret)
{
	const Fs__CallsReply *reply = message;
	FS_TRY(check_calls(reply));
	json_t *calls = json_array();
	for (size_t i = 0; i < reply->n_calls; i++) {
		const Fs__Call *call = reply->calls[i];
		json_t *row = FS_JSON_OBJECT(
			{ "kind", json_string(call->kind) },
			{ "percent", json_real(fs_percent(call->cpu_ns, reply->coverage->cpu_ns)) },
			{ "percent_of_function",
			  json_real(fs_percent(call->cpu_ns, reply->function->total_ns)) },
			{ "cores", fs_cores_json(call->cpu_ns, reply->coverage->span_ns) },
			{ "samples", fs_json_count(call->samples) },
			{ "cpu_seconds", fs_json_seconds((int64_t)call->cpu_ns) });
		if (call->frame) {
			struct fs_frame frame = fs_frame_view(call->frame);
			row = fs_json_merge(fs_json_frame(&frame), row);
		}
		calls = fs_json_append(calls, row);
	}
	*ret = FS_JSON_OBJECT({ "coverage", fs_coverage_json(reply->coverage) },
			      { "function", reply->function
						    ? fs_function_json(reply->function, reply->coverage)
						    : json_null() },
			      { reply->callees ? "callees" : "callers", calls });
	return NULL;
}

const struct fs_renderer fs_calls_renderer = { calls_text, calls_json };
