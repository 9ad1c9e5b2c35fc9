#include "cli/render/profile.h"

#include "cli/render/cores.h"
#include "cli/render/frames.h"
#include "cli/render/render.h"
#include "cli/render/table.h"

static json_t *trend_json(const Fs__Coverage *coverage)
{
	if (!coverage->n_trend)
		return json_null();
	return FS_JSON_OBJECT({ "start", fs_json_time(coverage->trend_start_ns) },
			      { "step_seconds", fs_json_seconds(coverage->trend_step_ns) },
			      { "cores", fs_trend_json(coverage->trend, coverage->n_trend) });
}

json_t *fs_coverage_json(const Fs__Coverage *coverage)
{
	return FS_JSON_OBJECT(
		{ "hosts", fs_json_count(coverage->hosts) }, { "samples", fs_json_count(coverage->samples) },
		{ "cpu_seconds", fs_json_seconds((int64_t)coverage->cpu_ns) },
		{ "unsampled_seconds", fs_json_seconds((int64_t)coverage->unsampled_ns) },
		{ "lost", fs_json_count(coverage->lost) },
		{ "truncated", fs_json_count(coverage->truncated) },
		{ "unnamed", fs_json_count(coverage->unnamed) }, { "late", fs_json_count(coverage->late) },
		{ "partly_unnamed", fs_json_count(coverage->partly_unnamed) },
		{ "silent_hosts", fs_json_count(coverage->silent_hosts) },
		{ "by_ptrace", fs_json_count(coverage->by_ptrace) },
		{ "excluded_samples", fs_json_count(coverage->excluded_samples) },
		{ "excluded_seconds", fs_json_seconds((int64_t)coverage->excluded_ns) },
		{ "cores", fs_cores_json(coverage->cpu_ns, coverage->span_ns) },
		{ "span_seconds", coverage->span_ns > 0 ? fs_json_seconds(coverage->span_ns) : json_null() },
		{ "trend", trend_json(coverage) });
}

void fs_coverage_text(struct fs_page *page, const Fs__Coverage *coverage)
{
	if (coverage->excluded_samples && coverage->excluded_samples < coverage->samples)
		fs_page_line(
			page, "--focus and --ignore leave %s of the CPU time.",
			fs_page_percent(page, coverage->cpu_ns - coverage->excluded_ns, coverage->cpu_ns));
	const char *silent = coverage->silent_hosts
				     ? fs_page_format(page, " (%u gone silent)", coverage->silent_hosts)
				     : "";
	const char *late = coverage->late
				   ? fs_page_format(page, ", %s late",
						    fs_page_percent(page, coverage->late, coverage->samples))
				   : "";
	const char *stopped =
		coverage->by_ptrace
			? fs_page_format(page, "; %s taken by ptrace",
					 fs_page_percent(page, coverage->by_ptrace, coverage->samples))
			: "";
	fs_page_paragraph(page, 2,
			  fs_page_format(page,
					 "Coverage: %s%s, %s, %s of CPU, %s unsampled; %s lost, %s cut "
					 "short, %s in unnamed code%s%s.",
					 fs_page_count(page, coverage->hosts, "host", "hosts"), silent,
					 fs_page_count(page, coverage->samples, "sample", "samples"),
					 fs_page_seconds(page, coverage->cpu_ns),
					 fs_page_seconds(page, coverage->unsampled_ns),
					 fs_page_number(page, coverage->lost),
					 fs_page_percent(page, coverage->truncated, coverage->samples),
					 fs_page_percent(page, coverage->unnamed, coverage->samples), late,
					 stopped));
}

static struct fs_error *check_top(const Fs__TopReply *reply)
{
	for (size_t i = 0; i < reply->n_functions; i++)
		FS_TRY(fs_reply_needs(reply->functions[i]->frame, "frame"));
	return fs_reply_needs(reply->coverage, "coverage");
}

static struct fs_error *top_text(struct fs_page *page, const void *message)
{
	static const struct fs_column columns[] = {
		{ .title = "SELF", .right_aligned = true },
		{ .title = "TOTAL", .right_aligned = true },
		{ .title = "CORES", .right_aligned = true },
		{ .title = "TREND" },
		{ .title = "HOSTS", .right_aligned = true },
		{ .title = "MODULE", .shrinks_to = 8 },
		{ .title = "FUNCTION", .shrinks_to = 30, .holds_code = true },
		{ 0 },
	};
	const Fs__TopReply *reply = message;
	FS_TRY(check_top(reply));
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < reply->n_functions; i++) {
		const Fs__Function *function = reply->functions[i];
		struct fs_frame frame = fs_frame_view(function->frame);
		FS_TABLE_ROW(&table, fs_page_percent(page, function->self_ns, reply->coverage->cpu_ns),
			     fs_page_percent(page, function->total_ns, reply->coverage->cpu_ns),
			     fs_page_cores(page, reply->by_total ? function->total_ns : function->self_ns,
					   reply->coverage->span_ns),
			     fs_page_trend(page, function->trend, function->n_trend),
			     fs_page_number(page, function->hosts), frame.module,
			     fs_frame_label(page, &frame));
	}
	if (reply->n_functions)
		fs_table_finish(&table);
	fs_page_more(page, reply->n_functions, reply->scope, "functions");
	fs_page_load(page, reply->coverage);
	fs_coverage_text(page, reply->coverage);
	return NULL;
}

json_t *fs_function_json(const Fs__Function *function, const Fs__Coverage *coverage)
{
	struct fs_frame frame = fs_frame_view(function->frame);
	json_t *weight = FS_JSON_OBJECT(
		{ "self_percent", json_real(fs_percent(function->self_ns, coverage->cpu_ns)) },
		{ "total_percent", json_real(fs_percent(function->total_ns, coverage->cpu_ns)) },
		{ "hosts", fs_json_count(function->hosts) },
		{ "self_samples", fs_json_count(function->self_samples) },
		{ "total_samples", fs_json_count(function->total_samples) },
		{ "self_seconds", fs_json_seconds((int64_t)function->self_ns) },
		{ "total_seconds", fs_json_seconds((int64_t)function->total_ns) },
		{ "self_cores", fs_cores_json(function->self_ns, coverage->span_ns) },
		{ "total_cores", fs_cores_json(function->total_ns, coverage->span_ns) },
		{ "trend", fs_trend_json(function->trend, function->n_trend) });
	return fs_json_merge(fs_json_frame(&frame), weight);
}

static struct fs_error *top_json(struct fs_page *page FS_UNUSED, const void *message, json_t **ret)
{
	const Fs__TopReply *reply = message;
	FS_TRY(check_top(reply));
	json_t *functions = json_array();
	for (size_t i = 0; i < reply->n_functions; i++)
		functions = fs_json_append(functions, fs_function_json(reply->functions[i], reply->coverage));
	*ret = FS_JSON_OBJECT({ "coverage", fs_coverage_json(reply->coverage) }, { "functions", functions });
	return NULL;
}

const struct fs_renderer fs_top_renderer = { top_text, top_json };

struct fs_error *fs_stacks_decode(struct fs_arena *arena, const Fs__StacksReply *reply, struct fs_stack **ret)
{
	struct fs_frame *frames = NULL;
	FS_TRY(fs_reply_needs(reply->coverage, "coverage"));
	FS_TRY(fs_frames_decode(arena, reply->frames, reply->n_frames, &frames));
	FS_NEED(FS_ARENA_NEW(arena, *ret, reply->n_stacks));
	for (size_t i = 0; i < reply->n_stacks; i++)
		FS_TRY(fs_stack_decode(arena, reply->stacks[i]->stack, frames, reply->n_frames, &(*ret)[i]));
	return NULL;
}

static const char *weight_text(struct fs_page *page, const Fs__HotStack *hot, const Fs__Coverage *coverage)
{
	if (!hot->stack_size_bytes)
		return fs_page_format(page, "%s  %s of CPU",
				      fs_page_percent(page, hot->cpu_ns, coverage->cpu_ns),
				      fs_page_seconds(page, hot->cpu_ns));
	return fs_page_format(page, "%s of the stack in use: %s of %s",
			      fs_page_percent(page, hot->stack_used_bytes, hot->stack_size_bytes),
			      fs_page_size(page, hot->stack_used_bytes),
			      fs_page_size(page, hot->stack_size_bytes));
}

static struct fs_error *stacks_text(struct fs_page *page, const void *message)
{
	const Fs__StacksReply *reply = message;
	struct fs_stack *stacks = NULL;
	FS_TRY(fs_stacks_decode(page->arena, reply, &stacks));
	for (size_t i = 0; i < reply->n_stacks; i++) {
		const Fs__HotStack *hot = reply->stacks[i];
		if (*reply->by)
			fs_page_put(page, FS_STYLE_HEADING, "%s %s: ", reply->by, fs_group_label(hot->group));
		fs_page_line(
			page, "%s%s, %s, %s%s", weight_text(page, hot, reply->coverage),
			reply->coverage->span_ns > 0
				? fs_page_format(page, ", %s cores",
						 fs_page_cores(page, hot->cpu_ns, reply->coverage->span_ns))
				: "",
			fs_page_count(page, hot->samples, "sample", "samples"),
			fs_page_count(page, hot->hosts, "host", "hosts"),
			hot->n_trend
				? fs_page_format(page, "  %s", fs_page_trend(page, hot->trend, hot->n_trend))
				: "");
		fs_stack_text(page, &stacks[i], NULL);
		fs_page_blank_line(page);
	}
	fs_page_more(page, reply->n_stacks, reply->scope, "stacks");
	fs_page_load(page, reply->coverage);
	fs_coverage_text(page, reply->coverage);
	return NULL;
}

static json_t *depth_json(const Fs__HotStack *hot)
{
	if (!hot->stack_size_bytes)
		return json_object();
	return FS_JSON_OBJECT(
		{ "stack_used_percent", json_real(fs_percent(hot->stack_used_bytes, hot->stack_size_bytes)) },
		{ "stack_used_bytes", fs_json_count(hot->stack_used_bytes) },
		{ "stack_size_bytes", fs_json_count(hot->stack_size_bytes) });
}

json_t *fs_stacks_json(struct fs_page *page, const Fs__StacksReply *reply, const struct fs_stack *stacks)
{
	json_t *list = json_array();
	for (size_t i = 0; i < reply->n_stacks; i++) {
		const Fs__HotStack *hot = reply->stacks[i];
		json_t *weight = FS_JSON_OBJECT(
			{ "percent", json_real(fs_percent(hot->cpu_ns, reply->coverage->cpu_ns)) },
			{ "samples", fs_json_count(hot->samples) },
			{ "cpu_seconds", fs_json_seconds((int64_t)hot->cpu_ns) },
			{ "hosts", fs_json_count(hot->hosts) },
			{ "cores", fs_cores_json(hot->cpu_ns, reply->coverage->span_ns) },
			{ "trend", fs_trend_json(hot->trend, hot->n_trend) },
			{ "group", *reply->by ? json_string(hot->group) : json_null() });
		weight = fs_json_merge(weight, depth_json(hot));
		list = fs_json_append(list, fs_json_merge(weight, fs_stack_json(page, &stacks[i], NULL)));
	}
	return list;
}

static struct fs_error *stacks_json(struct fs_page *page, const void *message, json_t **ret)
{
	const Fs__StacksReply *reply = message;
	struct fs_stack *stacks = NULL;
	FS_TRY(fs_stacks_decode(page->arena, reply, &stacks));
	*ret = FS_JSON_OBJECT({ "coverage", fs_coverage_json(reply->coverage) },
			      { "stacks", fs_stacks_json(page, reply, stacks) });
	return NULL;
}

const struct fs_renderer fs_stacks_renderer = { stacks_text, stacks_json };
