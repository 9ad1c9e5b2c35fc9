#include "cli/commands/canvass.h"
#include "cli/render/processes.h"

// clang-format off
static const struct fs_option ps_options[] = {
	FS_HOST_OPTION("The host; with --service, a glob for the hosts"),
	FS_SERVICE_OPTION("The processes of this service, on all hosts"),
	{ 0 },
};
// clang-format on

static struct fs_error *take_words(struct fs_invocation *invocation, const struct fs_strings *words,
				   char **after_dashes)
{
	const char *word = words->count ? words->items[0] : after_dashes ? *after_dashes : NULL;
	if (word)
		return fs_error_new(FS_USAGE, "unexpected argument '%s'; fix: name the host with --host",
				    word);
	if (!invocation->process.host && !invocation->process.service)
		return fs_error_new(FS_USAGE,
				    "ps needs --host or --service; fix: take a name from '" FS_CLI_NAME
				    " hosts'");
	return NULL;
}

struct listing {
	struct fs_canvass canvass;
	fs_listed_processes processes;
	bool answered;
};

static void fs_cleanup_listing(struct listing *listing)
{
	fs_cleanup_canvass(&listing->canvass);
	fs_array_fini(&listing->processes);
}

static struct fs_error *on_event(void *state, const struct fs_peer *peer, const Fs__RelayEvent *event)
{
	struct listing *listing = state;
	listing->answered = true;
	for (size_t i = 0; event->list && i < event->list->n_processes; i++) {
		struct fs_listed_process listed = { .host = peer->joined->host->name };
		bool counts = false;
		FS_TRY(fs_canvass_claim(&listing->canvass, peer, event->list->processes[i], &counts));
		if (!counts)
			continue;
		FS_TRY(fs_message_dup(listing->canvass.invocation->arena, &event->list->processes[i]->base,
				      &listed.process));
		FS_NEED(fs_array_push(&listing->processes, listed));
	}
	return NULL;
}

static struct fs_error *on_end(void *state, const struct fs_peer *peer, const Fs__InspectEnd *end)
{
	return fs_canvass_note_end(&((struct listing *)state)->canvass, peer, end);
}

static struct fs_error *run(struct fs_invocation *invocation)
{
	FS_AUTO(listing) struct listing listing = { 0 };
	FS_TRY(fs_canvass_start(&listing.canvass, invocation, NULL));
	FS_TRY(fs_canvass_follow(&listing.canvass,
				 &(struct fs_relay_listener){ on_event, on_end, .state = &listing }));
	if (!listing.answered && listing.canvass.absences.count)
		return fs_canvass_failure(&listing.canvass);
	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	fs_processes_render(&page, &listing.processes, &listing.canvass.absences, invocation->json);
	return fs_page_print(&page);
}

const struct fs_command fs_ps_command = {
	.name = "ps",
	.summary = "The processes of a host that can be inspected",
	.description = "Lists the processes that a host's agents watch, which are those that sample,\n"
		       "threads and catch can reach with --host. Needs operator.token, and an agent\n"
		       "with --allow-inspect.",
	.example = "ps --host web-17",
	.options = ps_options,
	.takes_no_filters = true,
	.take_words = take_words,
	.run = run,
};
