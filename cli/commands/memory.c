#include "cli/commands/invocation.h"

static struct fs_error *run(struct fs_invocation *invocation)
{
	return fs_invocation_ask_filtered(invocation, "Memory", &fs_memory_renderer);
}

const struct fs_command fs_memory_command = {
	.name = "memory",
	.summary = "Processes, by the growth of their memory",
	.description = "Ranks the watched processes by how much their anonymous memory and swap have\n"
		       "grown. A warm-up, a restart and the sawtooth of a garbage collector are no\n"
		       "growth. Where it is steady, says when the cgroup's limit will be reached.",
	.example = "memory --service shop --since 1d",
	.default_span = FS_HOUR,
	.default_limit = 20,
	.run = run,
};
