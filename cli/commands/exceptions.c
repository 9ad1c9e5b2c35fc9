#include "cli/commands/invocation.h"

static struct fs_error *run(struct fs_invocation *invocation)
{
	return fs_invocation_ask_filtered(invocation, "Exceptions", &fs_exceptions_renderer);
}

const struct fs_command fs_exceptions_command = {
	.name = "exceptions",
	.summary = "Thrown exceptions, by type and throw site",
	.description = "Ranks the exceptions that were thrown, caught or not: those of .NET, and those\n"
		       "of C++ where an agent runs with --exceptions. Each comes with the fullest stack\n"
		       "that is known of its site.",
	.example = "exceptions --service shop --since 1d",
	.default_span = FS_HOUR,
	.default_limit = 10,
	.run = run,
};
