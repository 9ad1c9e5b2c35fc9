#include "cli/commands/canvass.h"

struct merging {
	struct fs_canvass canvass;
	struct fs_merged_threads merged;
	uint32_t ended; /* agents */
};

static void fs_cleanup_merging(struct merging *merging)
{
	fs_progress_clear();
	fs_cleanup_canvass(&merging->canvass);
	fs_cleanup_merged_threads(&merging->merged);
}

static struct fs_error *on_event(void *state, const struct fs_peer *peer, const Fs__RelayEvent *relayed)
{
	struct merging *merging = state;
	const Fs__InspectEvent *event = relayed->event;
	if (event && event->end && event->end->code)
		return fs_canvass_note(&merging->canvass, peer, relayed->process->pid, event->end->message);
	if (!event || !event->snapshot)
		return NULL;
	bool counts = false;
	FS_TRY(fs_canvass_claim(&merging->canvass, peer, relayed->process, &counts));
	struct fs_error *error =
		counts ? fs_merged_threads_add(&merging->merged, peer->joined->host, event->snapshot) : NULL;
	if (!error || error->code != FS_MALFORMED)
		return error;
	char text[FS_ERROR_TEXT_MAX];
	fs_error_format(error, text);
	fs_error_free(error);
	return fs_canvass_note(&merging->canvass, peer, relayed->process->pid, text);
}

static struct fs_error *on_end(void *state, const struct fs_peer *peer, const Fs__InspectEnd *end)
{
	struct merging *merging = state;
	fs_progress_show(++merging->ended, merging->canvass.started->agents, "agents" FS_CTRL_C_REPORTS);
	return fs_canvass_note_end(&merging->canvass, peer, end);
}

struct fs_error *fs_canvass_threads(struct fs_invocation *invocation, Fs__InspectRequest *request)
{
	FS_AUTO(merging) struct merging merging = { .merged = { .arena = invocation->arena } };
	FS_TRY(fs_canvass_start(&merging.canvass, invocation, request));
	FS_TRY(fs_canvass_follow(&merging.canvass,
				 &(struct fs_relay_listener){ on_event, on_end, .state = &merging }));
	if (!merging.merged.processes)
		return fs_interrupted() ? fs_process_unanswered("") : fs_canvass_failure(&merging.canvass);
	FS_NEED(!fs_interrupted() ||
		fs_array_push(&merging.merged.notes, "Interrupted: processes may be missing."));
	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	FS_TRY(fs_merged_threads_render(&page, &merging.merged, invocation->process.service,
					&merging.canvass.absences, invocation->json));
	return fs_page_print(&page);
}
