#include "cli/commands/invocation.h"

static struct fs_error *run(struct fs_invocation *invocation)
{
	return fs_invocation_ask_filtered(invocation, "Hosts", &fs_hosts_renderer);
}

const struct fs_command fs_hosts_command = {
	.name = "hosts",
	.summary = "Who reports, and how well",
	.description = "Lists every host that has reported, and what its agent cannot see. A host is\n"
		       "silent when it has missed three flushes without saying that it stops.",
	.example = "hosts --service nginx",
	.run = run,
};
