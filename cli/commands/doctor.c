#include "cli/commands/doctor_server.h"
#include "cli/commands/process.h"
#include "cli/render/checkup.h"

// clang-format off
static const struct fs_option doctor_options[] = {
	FS_HOST_OPTION("With TARGET: on this host, through the aggregator. Needs operator.token, and an agent with "
		       "--allow-inspect"),
	{ .name = "state-dir", .arg = "DIR", FS_OPTION_TEXT(struct fs_invocation, process.state_dir),
	  .command_line_only = true, .help = "Of this host's agent, if that is not the default" },
	FS_DEBUG_DIR_OPTION,
	{ 0 },
};
// clang-format on

struct hearing {
	struct fs_arena *arena;
	struct fs_checkup_view *view;
};

/* The event is only lent. */
static struct fs_error *hear(void *state, const char *host, const Fs__InspectEvent *event)
{
	struct hearing *hearing = state;
	struct fs_arena *arena = hearing->arena;
	if (!event->checkup)
		return NULL;
	size_t size = fs__checkup__get_packed_size(event->checkup);
	uint8_t *packed;
	FS_NEED(FS_ARENA_NEW(arena, packed, size + 1) &&
		(hearing->view->host = fs_arena_strdup(arena, host)));
	fs__checkup__pack(event->checkup, packed);
	return fs_message_unpack(arena, &fs__checkup__descriptor, packed, size, &hearing->view->subject);
}

static struct fs_error *examine(struct fs_invocation *invocation, struct fs_checkup_view *view)
{
	Fs__CheckupRequest checkup = FS__CHECKUP_REQUEST__INIT;
	Fs__InspectRequest request = FS__INSPECT_REQUEST__INIT;
	struct hearing hearing = { invocation->arena, view };
	struct fs_listener listener = { hear, &hearing, "" };
	checkup.state_dir = invocation->process.state_dir ?: "";
	request.checkup = &checkup;
	FS_TRY(invocation->process.target
		       ? fs_process_inspect(invocation, &request, &listener)
		       : fs_inspect_locally(invocation->arena, &request, false, &listener));
	return view->subject ? NULL : fs_process_unanswered(listener.closing_words);
}

static struct fs_error *run(struct fs_invocation *invocation)
{
	struct fs_checks server = { .arena = invocation->arena };
	struct fs_checkup_view view = { .json = invocation->json,
					.is_of_process = invocation->process.target };
	if (!view.is_of_process) {
		fs_doctor_check_server(invocation, &server);
		FS_NEED(!server.failed);
		view.server_url = invocation->server;
		view.server = &server;
	}
	struct fs_error *error = examine(invocation, &view);
	/* An operator's own machine needs no agent. */
	if (error && (view.is_of_process || error->code != FS_GONE))
		return error;
	fs_error_free(error);
	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	if (fs_checkup_render(&page, &view) == FS__HEALTH__BROKEN)
		invocation->exit_status = EXIT_FAILURE;
	return fs_page_print(&page);
}

static struct fs_error *take_words(struct fs_invocation *invocation, const struct fs_strings *words,
				   char **after_dashes)
{
	if (words->count || (after_dashes && *after_dashes))
		return fs_process_take_target(invocation, words, after_dashes);
	return invocation->process.host
		       ? fs_error_new(FS_USAGE, "--host needs a TARGET; fix: give a PID, or see what that "
						"host's agent reports with '" FS_CLI_NAME " hosts'")
		       : NULL;
}

const struct fs_command fs_doctor_command = {
	.name = "doctor",
	.operands = { "[TARGET]" },
	.summary = "Why something cannot be seen, and the fix",
	.description = "Checks the way to the aggregator, and what this host lets an agent do. With a\n"
		       "PID or a process's name, it says which runtime that is, and what can be\n"
		       "captured and named. It exits with 1 if something is broken, not for a warning.",
	.example = "doctor 8132",
	.options = doctor_options,
	.takes_no_filters = true,
	.take_words = take_words,
	.run = run,
};
