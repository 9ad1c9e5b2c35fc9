#include "agent/core/command.h"

#include <stdio.h>

#include "agent/core/handler.h"
#include "agent/core/installation.h"
#include "common/base/file.h"
#include "common/base/text.h"

enum {
	EXIT_NOT_WORKING = 3
};

struct settings {
	const char *state_dir;
	bool help;
};

// clang-format off
static const struct fs_option rows[] = {
	{ .name = "state-dir", .arg = "DIR", FS_OPTION_TEXT(struct settings, state_dir),
	  .help = "For install: the state directory of the agent that sends the reports (default "
		  "/var/lib/fleetstack/agent)" },
	{ .name = "help", .letter = 'h', FS_OPTION_FLAG(struct settings, help),
	  .help = "Print this text and exit" },
	{ 0 },
};
// clang-format on

const struct fs_manual fs_core_manual = {
	.program = "fleetstack-agent",
	.command = FS_CORE_COMMAND,
	.operands = { "install|remove|status" },
	.summary = "Capture every crash on this host that dumps core",
	.description = "The core handler captures every crash on this host that dumps core, without\n"
		       "ptrace and at no cost until then. It passes each core on to the handler or the\n"
		       "core file that was set before.\n\n"
		       "  install  Set kernel.core_pattern and the sysctls that it needs, and say which\n"
		       "  remove   Restore them\n"
		       "  status   Exit with 0 if the handler is in place and works, and else with 3",
	.examples = FS_CORE_COMMAND " install",
	.tables = { { "Options", rows } },
	.section = 8,
};

struct fs_error *fs_core_command(int argc, char **argv, int *ret_status)
{
	/* The process chose some of the kernel's arguments, so they are never parsed as options. */
	if (argc > 1 && fs_equal(argv[1], FS_CORE_RUN))
		return fs_core_handle(argv + 2);
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct settings settings = { 0 };
	struct fs_options options = { .settings = &settings, .arena = &arena };
	fs_options_add(&options, rows);
	FS_TRY(fs_options_parse(&options, argc, argv));
	const char *verb = options.words.count == 1 && !options.after_dashes ? options.words.items[0] : "";
	if (settings.help)
		return fs_manual_print_help(&fs_core_manual);
	if (fs_equal(verb, "install")) {
		FS_NEED(settings.state_dir = settings.state_dir ?: fs_default_state_dir(&arena, "agent"));
		return fs_core_handler_install(settings.state_dir);
	}
	if (fs_equal(verb, "remove"))
		return fs_core_handler_remove();
	if (!fs_equal(verb, "status"))
		return fs_error_remedy(
			fs_error_new(FS_USAGE, FS_CORE_COMMAND " takes one of install, remove and status"),
			"see '" FS_CORE_COMMAND " --help'");
	bool works = false;
	FS_TRY(fs_core_handler_status(&works));
	*ret_status = works ? 0 : EXIT_NOT_WORKING;
	return NULL;
}
