#include "cli/commands/invocation.h"

static struct fs_error *run_top(struct fs_invocation *invocation)
{
	return fs_invocation_ask_filtered(invocation, "Top", &fs_top_renderer);
}

const struct fs_command fs_top_command = {
	.name = "top",
	.summary = "The functions that use the most CPU",
	.description = "Ranks functions by their share of the sampled CPU time. SELF is time in the\n"
		       "function, with the kernel's work for it; TOTAL adds what it calls.",
	.example = "top --service nginx --since 15m",
	.default_span = FS_HOUR,
	.default_limit = 20,
	.run = run_top,
};

static struct fs_error *run_stacks(struct fs_invocation *invocation)
{
	return fs_invocation_ask_filtered(invocation, "Stacks", &fs_stacks_renderer);
}

const struct fs_command fs_stacks_command = {
	.name = "stacks",
	.summary = "The whole stacks that use the most CPU",
	.description = "Ranks stacks by their share of the sampled CPU time. The innermost frame comes\n"
		       "first, and recursion is folded.",
	.example = "stacks --host 'web-*' --limit 3",
	.default_span = FS_HOUR,
	.default_limit = 10,
	.run = run_stacks,
};
