#include "cli/commands/manual.h"

#include "cli/commands/invocation.h"

static const char *heading_before(const struct fs_command *command)
{
	return command == &fs_resolve_command  ? "Commands that change something"
	       : command == &fs_sample_command ? "Commands for one process"
	       : command == &fs_login_command  ? "Commands for setting up"
					       : NULL;
}

static struct fs_error *describe(struct fs_arena *arena, const struct fs_command *command,
				 struct fs_manual *ret)
{
	*ret = (struct fs_manual){
		.program = FS_CLI_NAME,
		.command = command->name,
		.heading = heading_before(command),
		.summary = command->summary,
		.description = command->description,
		.usage = command->usage,
		.examples = command->example,
		.operands = { command->operands[0], command->operands[1] },
		.verbs = command->verbs,
		.tables = { { "Options", command->options },
			    { "Filters", command->takes_no_filters ? NULL : fs_filter_options },
			    { "Options of every command", fs_common_options } },
		.section = 1,
	};
	char span[FS_TIME_TEXT_MAX];
	if (command->default_span)
		FS_NEED(ret->description = fs_arena_printf(
				arena, "%s\nBy default: --since %s --limit %u.", command->description,
				fs_format_duration(command->default_span, span), command->default_limit));
	if (command->more_examples)
		FS_NEED(ret->examples =
				fs_arena_printf(arena, "%s\n%s", command->example, command->more_examples));
	return NULL;
}

struct fs_error *fs_cli_manual(struct fs_arena *arena, const struct fs_command *const *commands, size_t count,
			       struct fs_manual *ret)
{
	struct fs_manual *pages;
	FS_NEED(FS_ARENA_NEW(arena, pages, count));
	for (size_t i = 0; i < count; i++)
		FS_TRY(describe(arena, commands[i], &pages[i]));
	pages[0].heading = "Commands for the fleet";
	*ret = (struct fs_manual){
		.program = FS_CLI_NAME,
		.summary = "Where a fleet's CPU goes, and what crashes",
		.usage = "[COMMAND] [OPTION]...",
		.description =
			"Asks a fleetstack aggregator where the fleet's CPU goes, and what crashes, and\n"
			"inspects live processes. Without a command it shows what needs attention.",
		.notes = "Exit status: 0 done, 1 failed, 2 wrong usage, 3 --check found something.\n"
			 "NO_COLOR turns colour off. '" FS_CLI_NAME " COMMAND --help' tells more.",
		.examples = "login tls+tcp://ops.example.com:7411 --token-file reader.token\n"
			    "top --service nginx --since 15m\n"
			    "crashes --new --since yesterday",
		.tables = { { "Options of every command", fs_common_options } },
		.commands = pages,
		.command_count = count,
		.section = 1,
	};
	return NULL;
}
