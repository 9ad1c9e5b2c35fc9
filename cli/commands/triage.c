#include "cli/commands/invocation.h"
#include "common/base/text.h"
#include "proto/control.pb-c.h"
#include "proto/message.h"

static struct fs_error *change(struct fs_invocation *invocation, const char *action, const char *text)
{
	Fs__ChangeRequest request = FS__CHANGE_REQUEST__INIT;
	request.action = action;
	request.text = text;
	request.for_ns = FS_MAX(invocation->duration, 0);
	FS_TRY(fs_invocation_crash_id(invocation, &request.id));
	FS_TRY(fs_invocation_user(invocation, &request.user));
	return fs_invocation_ask(invocation, "Change", &request.base, &fs_change_renderer, NULL);
}

static struct fs_error *run_resolve(struct fs_invocation *invocation)
{
	return change(invocation, "resolved", "");
}

const struct fs_command fs_resolve_command = {
	.name = "resolve",
	.operands = { "ID" },
	.summary = "Mark a crash as fixed, and close its incidents",
	.description = "Marks a crash as fixed, and closes its incidents in Alertmanager and PagerDuty.\n"
		       "It regresses when it is seen in a release that its service has not reported yet,\n"
		       "so resolve it before the fix is deployed. Needs operator.token.",
	.example = "resolve 3f9a",
	.takes_no_filters = true,
	.run = run_resolve,
};

static struct fs_error *run_mute(struct fs_invocation *invocation)
{
	return change(invocation, "muted", "");
}

// clang-format off
static const struct fs_option mute_options[] = {
	{ .name = "for", .arg = "DURATION", .command_line_only = true,
	  FS_OPTION_DURATION(struct fs_invocation, duration, FS_SECOND, 3650 * FS_DAY),
	  .help = "Only for this long, as in 4h or 7d" },
	{ 0 },
};
// clang-format on

const struct fs_command fs_mute_command = {
	.name = "mute",
	.operands = { "ID" },
	.summary = "Keep counting a crash, but raise no alert",
	.description = "Stops the alerts of a crash, closes its incidents, and lets it pass the deploy\n"
		       "gate. Its deaths are still counted. Needs operator.token.",
	.example = "mute 3f9a --for 7d",
	.options = mute_options,
	.takes_no_filters = true,
	.run = run_mute,
};

static struct fs_error *run_unmute(struct fs_invocation *invocation)
{
	return change(invocation, "unmuted", "");
}

const struct fs_command fs_unmute_command = {
	.name = "unmute",
	.operands = { "ID" },
	.summary = "End a mute",
	.description = "Lets a muted crash alert again. Needs operator.token.",
	.example = "unmute 3f9a",
	.takes_no_filters = true,
	.run = run_unmute,
};

static struct fs_error *run_note(struct fs_invocation *invocation)
{
	const char *text = invocation->operands.items[1];
	if (!*text || !fs_text_is_clean(text, FS_STRING_MAX))
		return fs_error_new(FS_USAGE,
				    "a note is 1 to %zu bytes of UTF-8; fix: shorten it, or link to the rest",
				    FS_STRING_MAX);
	return change(invocation, "noted", text);
}

const struct fs_command fs_note_command = {
	.name = "note",
	.operands = { "ID", "TEXT" },
	.summary = "Add a note to a crash's history",
	.description = "Adds a note, which 'fleetstack crash' shows with your name and the time. Put the\n"
		       "text in quotes. Needs operator.token.",
	.example = "note 3f9a 'Only with an empty cart; fixed in 2.4'",
	.takes_no_filters = true,
	.run = run_note,
};
