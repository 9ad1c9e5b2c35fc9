#include <sys/prctl.h>

#include "agent/core/command.h"
#include "agent/daemon.h"
#include "agent/enrol/enrol.h"
#include "agent/filing/reporter.h"
#include "agent/inspect/inspection.h"
#include "agent/launch/witness.h"
#include "agent/runtime/runtimes.h"
#include "agent/symbols/inliner.h"
#include "agent/trace/protocol.h"
#include "agent/trace/tracer.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/manual/hidden.h"
#include "proto/inspector.h"

/* This executable is also its own helpers, told apart by the name that it is run under. */
static const struct {
	const char *name;
	struct fs_error *(*serve)(int socket);
} helpers[] = {
	{ FS_TRACER_NAME, fs_tracer_serve },
	{ FS_REPORTER_NAME, fs_reporter_serve },
	{ FS_INLINER_NAME, fs_inliner_serve },
	{ FS_WITNESS_NAME, fs_witness_serve },
};

static struct fs_error *read_for_enrolment(struct fs_arena *arena, const char *config, const char *token_file,
					   struct fs_enrolled_settings *ret)
{
	const char *words[] = { FS_AGENT_NAME,	"--check-config", "--config", config,
				"--token-file", token_file,	  NULL };
	struct fs_agent_settings settings = { .arena = *arena };
	struct fs_error *error = fs_agent_settings_load(&settings, FS_COUNT(words) - 1, (char **)words);
	const struct fs_watch_settings *watch = &settings.watch;
	*ret = (struct fs_enrolled_settings){ settings.uplink,
					      watch->all || watch->matches.count || watch->cgroups.count };
	*arena = settings.arena;
	return error;
}

static struct fs_error *run(int argc, char **argv, int *ret_status)
{
	for (size_t i = 0; argc == 1 && i < FS_COUNT(helpers); i++) {
		if (fs_equal(argv[0], helpers[i].name)) {
			prctl(PR_SET_NAME, helpers[i].name);
			return helpers[i].serve(FS_HELPER_SOCKET);
		}
	}

	const struct fs_listener_ops *listener = argc == 1 ? fs_listener_of_helper(argv[0]) : NULL;
	if (listener) {
		prctl(PR_SET_NAME, listener->helper_name);
		return listener->serve(FS_HELPER_SOCKET);
	}
	for (const struct fs_runtime_ops *const *runtime = fs_runtime_table; argc == 1 && *runtime;
	     runtime++) {
		const struct fs_heap_ops *heap = (*runtime)->heap;
		if (heap && heap->helper_name && fs_equal(argv[0], heap->helper_name)) {
			prctl(PR_SET_NAME, heap->helper_name);
			return heap->serve(FS_HELPER_SOCKET);
		}
	}
	if (argc == 2 && fs_equal(argv[1], FS_INSPECT_COMMAND)) {
		prctl(PR_SET_NAME, FS_INSPECTOR_NAME);
		return fs_inspector_serve(FS_INSPECT_SOCKET);
	}
	if (argc > 1 && fs_equal(argv[1], FS_CORE_COMMAND))
		return fs_core_command(argc - 1, argv + 1, ret_status);
	if (argc > 1 && (fs_equal(argv[1], FS_ENROL_COMMAND) || fs_equal(argv[1], "enroll")))
		return fs_enrol_command(argc - 1, argv + 1, read_for_enrolment);
	const struct fs_manual commands[] = { fs_enrol_manual, fs_core_manual };
	struct fs_manual manual = fs_agent_manual;
	manual.commands = commands;
	manual.command_count = FS_COUNT(commands);
	if (fs_is_hidden_command(argc, argv))
		return fs_run_hidden_command(&manual, argc, argv, NULL);
	FS_AUTO(agent_settings) struct fs_agent_settings settings = { 0 };
	FS_TRY(fs_agent_settings_load(&settings, argc, argv));
	/* A command shares our standard error. */
	fs_log_set_level(settings.watch.filing && settings.watch.filing->quiet ? FS_LOG_WARNING
									       : FS_LOG_INFO);
	if (settings.help)
		return fs_manual_print_help(&manual);
	if (settings.version)
		puts(FS_AGENT_NAME " " FS_VERSION);
	else if (settings.check_config || settings.check_start)
		puts("The settings are valid.");
	else
		return settings.drain ? fs_agent_drain(&settings)
				      : fs_agent_run(&settings, argc, argv, ret_status);
	return NULL;
}

int main(int argc, char **argv)
{
	int status = 0;
	return fs_exit_status(FS_AGENT_NAME, run(argc, argv, &status)) ?: status;
}
