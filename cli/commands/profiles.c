#include "cli/commands/invocation.h"
#include "cli/commands/narrowing.h"
#include "cli/commands/watch.h"
#include "cli/render/output.h"
#include "proto/labels.h"

/* An hour's average would hardly move. */
#define WATCHED_SPAN (5 * FS_MINUTE)
#define USUAL_INTERVAL (5 * FS_SECOND)

enum {
	STEPS_NARROW = 8,
	STEPS_WIDE = 16,
	WIDE_COLUMNS = 100,
};

// clang-format off
#define BY_OPTION(text) \
	{ .name = "by", .arg = "KEY", FS_OPTION_TEXT(struct fs_invocation, profile.by), .check = fs_name_check, \
	  .command_line_only = true, .help = text ": host, service, release, thread, module, or a label's key" }
#define WATCH_OPTIONS \
	{ .name = "watch", FS_OPTION_FLAG(struct fs_invocation, profile.watch), .command_line_only = true, \
	  .help = "Ask again until Ctrl-C, by default about the last 5 minutes" }, \
	{ .name = "interval", .arg = "DURATION", .command_line_only = true, \
	  FS_OPTION_DURATION(struct fs_invocation, profile.interval, 10 * FS_MILLISECOND, FS_DAY), \
	  .help = "The pause between the answers of --watch (default 5s)" }

static const struct fs_option top_options[] = {
	BY_OPTION("A row for each"),
	FS_SORT_OPTION,
	FS_KERNEL_OPTION,
	FS_NARROWING_OPTIONS,
	WATCH_OPTIONS,
	{ 0 },
};

static const struct fs_option stacks_options[] = {
	{ .name = "deepest", FS_OPTION_FLAG(struct fs_invocation, deepest), .command_line_only = true,
	  .help = "Rank by the share of the thread's stack in use: the closest to overflowing first" },
	{ .name = "lines", FS_OPTION_FLAG(struct fs_invocation, lines), .command_line_only = true,
	  .help = "Keep stacks apart whose native frames differ in a line" },
	BY_OPTION("Keep apart the stacks of each"),
	FS_NARROWING_OPTIONS,
	WATCH_OPTIONS,
	{ 0 },
};

static const struct fs_option calls_options[] = {
	FS_KERNEL_OPTION,
	FS_NARROWING_OPTIONS,
	{ 0 },
};
// clang-format on

static struct fs_error *ask_or_watch(struct fs_invocation *invocation, const char *method,
				     const struct fs_renderer *renderer)
{
	struct fs_profile_arguments *profile = &invocation->profile;
	Fs__Filter *filter = NULL;
	if (profile->interval && !profile->watch)
		return fs_error_new(FS_USAGE, "--interval is for --watch; fix: add --watch");
	FS_TRY(fs_invocation_filter(invocation, &filter));
	size_t width = fs_page_begin(invocation->arena).width;
	filter->steps = width && width < WIDE_COLUMNS && !invocation->json ? STEPS_NARROW : STEPS_WIDE;
	if (!profile->watch)
		return fs_invocation_ask(invocation, method, &filter->base, renderer, NULL);
	filter->span_ns = WATCHED_SPAN;
	profile->interval = profile->interval ?: USUAL_INTERVAL;
	return fs_invocation_watch(invocation, method, &filter->base, renderer);
}

static struct fs_error *run_top(struct fs_invocation *invocation)
{
	if (invocation->profile.by && invocation->profile.sort == FS_SORT_TOTAL)
		return fs_error_new(
			FS_USAGE, "--sort ranks functions, and --by lists none; fix: leave out one of them");
	return invocation->profile.by ? ask_or_watch(invocation, "Groups", &fs_groups_renderer)
				      : ask_or_watch(invocation, "Top", &fs_top_renderer);
}

const struct fs_command fs_top_command = {
	.name = "top",
	.summary = "The functions that use the most CPU",
	.description = "Ranks functions by their share of the sampled CPU time. SELF is time in the\n"
		       "function, with the kernel's work for it; TOTAL adds what it calls. CORES and\n"
		       "TREND, which runs over the range, are of the time that the rows are ranked by.",
	.example = "top --service nginx --since 15m",
	.more_examples = "top --by host --since 14:05 --until 14:20\n"
			 "top --sort total --focus checkout --watch",
	.options = top_options,
	.default_span = FS_HOUR,
	.default_limit = 20,
	.run = run_top,
};

static struct fs_error *run_stacks(struct fs_invocation *invocation)
{
	if (invocation->profile.by && invocation->deepest)
		return fs_error_new(
			FS_USAGE,
			"--deepest cannot be split with --by; fix: narrow it with --service or --host");
	return ask_or_watch(invocation, invocation->deepest ? "Deepest" : "Stacks", &fs_stacks_renderer);
}

const struct fs_command fs_stacks_command = {
	.name = "stacks",
	.summary = "The whole stacks that use the most CPU",
	.description = "Ranks stacks by their share of the sampled CPU time. The innermost frame comes\n"
		       "first, and recursion is folded.",
	.example = "stacks --host 'web-*' --limit 3",
	.more_examples = "stacks --deepest --service shop",
	.options = stacks_options,
	.default_span = FS_HOUR,
	.default_limit = 10,
	.run = run_stacks,
};

static struct fs_error *run_calls(struct fs_invocation *invocation)
{
	Fs__CallsRequest request = FS__CALLS_REQUEST__INIT;
	request.function = invocation->operands.items[0];
	request.callees = invocation->command == &fs_callees_command;
	FS_TRY(fs_pattern_check(request.function) ?: fs_invocation_filter(invocation, &request.filter));
	return fs_invocation_ask(invocation, "Calls", &request.base, &fs_calls_renderer, NULL);
}

const struct fs_command fs_callers_command = {
	.name = "callers",
	.operands = { "FUNCTION" },
	.summary = "Who calls a function, by CPU time",
	.description = "Splits a function's total time among the functions that call it. FUNCTION is a\n"
		       "name from 'top', or any part of one that fits no other.",
	.example = "callers memcpy --service shop",
	.options = calls_options,
	.default_span = FS_HOUR,
	.default_limit = 20,
	.run = run_calls,
};

const struct fs_command fs_callees_command = {
	.name = "callees",
	.operands = { "FUNCTION" },
	.summary = "What a function calls, by CPU time",
	.description = "Splits a function's total time between its own code and the functions that it\n"
		       "calls. FUNCTION is a name from 'top', or any part of one that fits no other.",
	.example = "callees shop::reserve --since 15m",
	.options = calls_options,
	.default_span = FS_HOUR,
	.default_limit = 20,
	.run = run_calls,
};
