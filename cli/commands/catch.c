#include "cli/commands/canvass.h"

#define SETTINGS struct fs_invocation

// clang-format off
static const struct fs_option catch_options[] = {
	{ .name = "on", .arg = "WHAT", FS_OPTION_LIST(SETTINGS, process.on), .check = fs_name_check,
	  .command_line_only = true,
	  .help = "A signal such as SIGSEGV, stack-overflow, or a glob for a C++ exception's type" },
	{ .name = "count", .arg = "N", .preset = "1", FS_OPTION_UINT(SETTINGS, process.count, 1, 1000000),
	  .command_line_only = true, .help = "End after this many hits" },
	{ .name = "timeout", .arg = "DURATION", .command_line_only = true,
	  FS_OPTION_DURATION(SETTINGS, process.timeout, FS_MILLISECOND, 365 * FS_DAY),
	  .help = "Wait only this long for the event" },
	{ .name = "save-core", .arg = "FILE", FS_OPTION_TEXT(SETTINGS, process.save_core),
	  .command_line_only = true, .help = "Write a core file of the moment" },
	{ .name = "hold", FS_OPTION_FLAG(SETTINGS, process.hold), .command_line_only = true,
	  .help = "Leave the process stopped, for a debugger" },
	FS_HOST_OPTION(FS_HOST_HELP),
	FS_SERVICE_OPTION("In every process of this service on all hosts, also those that start later"),
	FS_DEBUG_DIR_OPTION,
	{ 0 },
};
// clang-format on

static struct fs_error *take_words(struct fs_invocation *invocation, const struct fs_strings *words,
				   char **after_dashes)
{
	if (!invocation->process.on.count)
		return fs_error_remedy(
			fs_error_new(FS_USAGE, "--on is missing"),
			"name a signal, stack-overflow or an exception's type, as in --on SIGSEGV");
	if (after_dashes && !*after_dashes)
		return fs_error_new(FS_USAGE, "no command follows --");
	invocation->process.command = after_dashes;
	return fs_process_take_target(invocation, words, NULL);
}

struct catching {
	const struct fs_invocation *invocation;
	uint32_t hits;
};

static struct fs_error *print_hit(struct catching *catching, const char *host, const Fs__Hit *hit)
{
	struct fs_view view = fs_process_view(catching->invocation, host);
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(page) struct fs_page page = fs_page_begin(&arena);
	if (catching->hits++ && !view.json)
		fs_page_blank_line(&page);
	FS_TRY(fs_hit_render(&page, &view, hit));
	FS_TRY(fs_page_print(&page));
	if (hit->held)
		fs_remark("PID %u is stopped. Debug it with 'gdb -p %u'; resume it with 'kill -CONT %u'.",
			  hit->crash->pid, hit->crash->pid, hit->crash->pid);
	return NULL;
}

static struct fs_error *hear(void *state, const char *host, const Fs__InspectEvent *event)
{
	if (event->progress && *event->progress->note)
		fs_remark("%s", event->progress->note);
	return event->hit ? print_hit(state, host, event->hit) : NULL;
}

static struct fs_error *run(struct fs_invocation *invocation)
{
	const struct fs_process_request *process = &invocation->process;
	Fs__CatchRequest catch = FS__CATCH_REQUEST__INIT;
	Fs__InspectRequest request = FS__INSPECT_REQUEST__INIT;
	catch.on = process->on.items;
	catch.n_on = process->on.count;
	catch.count = (uint32_t)process->count;
	catch.timeout_ns = process->timeout;
	catch.hold = process->hold;
	if (process->save_core)
		catch.save_core = fs_bytes(process->save_core, strlen(process->save_core));
	request.catch_ = &catch;
	struct catching catching = { .invocation = invocation };
	struct fs_listener listener = { .hear = hear, .state = &catching, .closing_words = "" };
	struct fs_error *error = process->service ? fs_canvass_catch(invocation, &request, &listener)
						  : fs_process_inspect(invocation, &request, &listener);
	/* What was caught may well take the process's agent with it. */
	if (error && catching.hits == catch.count &&
	    (error->code == FS_UNAVAILABLE || error->code == FS_TIMEOUT))
		fs_error_free(fs_take(error));
	FS_TRY(error);
	const char *reason = *listener.closing_words ? listener.closing_words
			     : fs_interrupted()	     ? "interrupted"
						     : "the inspection ended";
	if (!catching.hits)
		return fs_error_new(FS_GONE, "nothing was caught: %s", reason);
	if (catching.hits < catch.count)
		fs_remark("Caught %u of %u: %s", catching.hits, catch.count, reason);
	return NULL;
}

const struct fs_command fs_catch_command = {
	.name = "catch",
	.operands = { "TARGET" },
	.summary = "Wait for a signal or an exception, and report that moment",
	.description = "Waits for what --on names in a process, which TARGET names by PID or name, or in\n"
		       "a command that follows --. Everything else passes at full speed. Reports from\n"
		       "the offending thread before any handler runs, and then lets the process go on as\n"
		       "it would have. Exits with 0 if it caught something.",
	.example = "catch --on SIGSEGV --on 'std::*_error' 8132",
	.more_examples = "catch --on stack-overflow -- ./shop --port 8080",
	.options = catch_options,
	.takes_no_filters = true,
	.take_words = take_words,
	.run = run,
};
