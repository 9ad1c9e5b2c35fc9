#include "cli/commands/follow.h"
#include "cli/commands/invocation.h"

static struct fs_error *run_crashes(struct fs_invocation *invocation)
{
	Fs__CrashesRequest request = FS__CRASHES_REQUEST__INIT;
	const void *reply = NULL;
	request.only_new = invocation->only_new;
	request.is_check = invocation->check;
	FS_TRY(fs_invocation_filter(invocation, &request.filter));
	if (invocation->crash.follow)
		return fs_follow_crashes(invocation, &request);
	FS_TRY(fs_invocation_ask(invocation, "Crashes", &request.base, &fs_crashes_renderer, &reply));
	bool found = reply && ((const Fs__CrashesReply *)reply)->scope->total;
	invocation->exit_status = invocation->check && found ? FS_EXIT_FOUND : 0;
	return NULL;
}

// clang-format off
static const struct fs_option crashes_options[] = {
	{ .name = "new", FS_OPTION_FLAG(struct fs_invocation, only_new), .command_line_only = true,
	  .help = "Only those first seen or regressed in the last 24 hours; with --release, those that "
		  "it introduced or brought back" },
	{ .name = "check", FS_OPTION_FLAG(struct fs_invocation, check), .command_line_only = true,
	  .help = "Exit with 3 if there are any" },
	{ .name = "follow", .letter = 'f', FS_OPTION_FLAG(struct fs_invocation, crash.follow),
	  .command_line_only = true,
	  .help = "Print deaths as they are reported, from now or from --since; with --check, until the "
		  "first" },
	{ 0 },
};
// clang-format on

const struct fs_command fs_crashes_command = {
	.name = "crashes",
	.summary = "Crash signatures, the most frequent first",
	.description = "Lists crashes, grouped by the kind of death and the guilty functions. The counts\n"
		       "are of the occurrences that the filters match.",
	.example = "crashes --new --service nginx",
	.more_examples = "crashes --since yesterday --until today\n"
			 "crashes --new --check --release 2.4\n"
			 "crashes --follow --service nginx",
	.options = crashes_options,
	.default_span = 7 * FS_DAY,
	.default_limit = 50,
	.run = run_crashes,
};

static struct fs_error *choose_view(const struct fs_invocation *invocation, const struct fs_renderer **ret)
{
	const struct fs_crash_arguments *crash = &invocation->crash;
	if (crash->markdown && invocation->json)
		return fs_error_new(FS_USAGE, "--markdown and --json are two formats; fix: give one");
	if (crash->list && (crash->markdown || crash->occurrence))
		return fs_error_new(FS_USAGE, "--list shows no report; fix: leave out either it or --%s",
				    crash->markdown ? "markdown" : "occurrence");
	if (crash->list || crash->markdown)
		*ret = crash->list ? &fs_crash_list_renderer : &fs_crash_markdown_renderer;
	return NULL;
}

static struct fs_error *run_crash(struct fs_invocation *invocation)
{
	const struct fs_renderer *renderer = &fs_crash_renderer;
	FS_TRY(choose_view(invocation, &renderer));
	Fs__CrashRequest request = FS__CRASH_REQUEST__INIT;
	FS_TRY(fs_invocation_crash_id(invocation, &request.id));
	FS_TRY(fs_invocation_filter(invocation, &request.filter));
	request.occurrence = invocation->crash.occurrence;
	request.lists_all = invocation->crash.list;
	return fs_invocation_ask(invocation, "Crash", &request.base, renderer, NULL);
}

// clang-format off
static const struct fs_option crash_options[] = {
	{ .name = "list", FS_OPTION_FLAG(struct fs_invocation, crash.list), .command_line_only = true,
	  .help = "List its occurrences by number: the latest 20, or as many as --limit says" },
	{ .name = "occurrence", .arg = "N", .command_line_only = true,
	  FS_OPTION_UINT(struct fs_invocation, crash.occurrence, 1, UINT32_MAX),
	  .help = "Show the report of that occurrence; 1 is the first" },
	{ .name = "markdown", FS_OPTION_FLAG(struct fs_invocation, crash.markdown), .command_line_only = true,
	  .help = "Print a summary and the offending thread, to paste into a ticket" },
	{ 0 },
};
// clang-format on

const struct fs_command fs_crash_command = {
	.name = "crash",
	.operands = { "ID" },
	.summary = "One crash: the offending thread, and all the others",
	.description = "Shows a signature, where and when it strikes, what was hot before, and the\n"
		       "latest full report that the filters match.\n"
		       "The start of an ID will do, if it is unique.",
	.example = "crash 3f9a --host web-2",
	.more_examples = "crash 3f9a --list\n"
			 "crash 3f9a --occurrence 1 --markdown",
	.options = crash_options,
	.default_limit = 20,
	.run = run_crash,
};
