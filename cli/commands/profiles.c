#include "cli/commands/invocation.h"
#include "cli/commands/narrowing.h"

static struct fs_error *run_top(struct fs_invocation *invocation)
{
	return fs_invocation_ask_filtered(invocation, "Top", &fs_top_renderer);
}

// clang-format off
static const struct fs_option top_options[] = {
	FS_NARROWING_OPTIONS,
	{ .name = "kernel", FS_OPTION_FLAG(struct fs_invocation, kernel), .command_line_only = true,
	  .help = "Give time in the kernel to the kernel's own functions" },
	{ 0 },
};
// clang-format on

const struct fs_command fs_top_command = {
	.name = "top",
	.summary = "The functions that use the most CPU",
	.description = "Ranks functions by their share of the sampled CPU time. SELF is time in the\n"
		       "function, with the kernel's work for it; TOTAL adds what it calls.",
	.example = "top --service nginx --since 15m",
	.options = top_options,
	.default_span = FS_HOUR,
	.default_limit = 20,
	.run = run_top,
};

static struct fs_error *run_stacks(struct fs_invocation *invocation)
{
	return fs_invocation_ask_filtered(invocation, invocation->deepest ? "Deepest" : "Stacks",
					  &fs_stacks_renderer);
}

// clang-format off
static const struct fs_option stacks_options[] = {
	{ .name = "deepest", FS_OPTION_FLAG(struct fs_invocation, deepest), .command_line_only = true,
	  .help = "Rank by the share of the thread's stack in use: the closest to overflowing first" },
	FS_NARROWING_OPTIONS,
	{ 0 },
};
// clang-format on

const struct fs_command fs_stacks_command = {
	.name = "stacks",
	.summary = "The whole stacks that use the most CPU",
	.description = "Ranks stacks by their share of the sampled CPU time. The innermost frame comes\n"
		       "first, and recursion is folded.",
	.example = "stacks --host 'web-*' --limit 3",
	.options = stacks_options,
	.default_span = FS_HOUR,
	.default_limit = 10,
	.run = run_stacks,
};
