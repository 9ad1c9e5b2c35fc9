#include "cli/commands/canvass.h"

#include "cli/render/progress.h"
#include "common/base/text.h"

struct fs_error *fs_canvass_start(struct fs_canvass *canvass, struct fs_invocation *invocation,
				  Fs__InspectRequest *request)
{
	Fs__StartRequest *start = NULL;
	canvass->invocation = invocation;
	FS_TRY(fs_process_prepare_order(invocation, request, &canvass->line, &start));
	FS_WAITING("the aggregator");
	FS_TRY(fs_relayed_start(invocation->arena, &canvass->line, start, &canvass->started));
	for (size_t i = 0; i < canvass->started->n_left_out; i++) {
		const Fs__LeftOut *left_out = canvass->started->left_out[i];
		const char *reason =
			fs_arena_printf(invocation->arena, "%s %s",
					invocation->process.service ? "it" : "for another of its agents, it",
					left_out->reason);
		FS_NEED(reason &&
			fs_array_push(&canvass->absences, (struct fs_absence){ left_out->host, 0, reason }));
	}
	return NULL;
}

struct fs_error *fs_canvass_follow(struct fs_canvass *canvass, const struct fs_relay_listener *listener)
{
	FS_WAITING("the hosts");
	return fs_relayed_follow(canvass->invocation->arena, &canvass->line, canvass->started, listener);
}

void fs_cleanup_canvass(struct fs_canvass *canvass)
{
	fs_rpc_client_close(canvass->line.client);
	fs_array_fini(&canvass->absences);
	fs_map_fini(&canvass->owners);
	fs_map_fini(&canvass->heard);
}

struct fs_error *fs_canvass_claim(struct fs_canvass *canvass, const struct fs_peer *peer,
				  const Fs__WatchedProcess *process, bool *ret_counts)
{
	FS_AUTO(buffer) struct fs_buffer key = { 0 };
	fs_hash_put_text(&key, peer->joined->host->name);
	fs_hash_put_text(&key, peer->joined->host->machine_id);
	fs_buffer_put_varint(&key, process->pid);
	fs_buffer_put_varint(&key, (uint64_t)process->started_ns);
	const struct fs_peer **owner =
		key.failed ? NULL : fs_map_put(&canvass->owners, key.data, key.size, sizeof(void *), NULL);
	FS_NEED(owner && fs_map_put(&canvass->heard, &peer->number, sizeof peer->number, 0, NULL));
	/* An agent that was restarted in the middle of a catch takes its processes back. */
	if (!*owner || ((*owner)->ended && fs_equal((*owner)->joined->instance, peer->joined->instance)))
		*owner = peer;
	*ret_counts = *owner == peer;
	return NULL;
}

struct fs_error *fs_canvass_note(struct fs_canvass *canvass, const struct fs_peer *peer, uint32_t pid,
				 const char *reason)
{
	struct fs_absence absence = { peer->joined->host->name, pid,
				      fs_text_clean(canvass->invocation->arena, reason, FS_STRING_MAX) };
	FS_NEED(absence.reason && fs_array_push(&canvass->absences, absence));
	return NULL;
}

struct fs_error *fs_canvass_note_end(struct fs_canvass *canvass, const struct fs_peer *peer,
				     const Fs__InspectEnd *end)
{
	bool matters =
		peer->joined->expected || fs_map_get(&canvass->heard, &peer->number, sizeof peer->number);
	return end->code && matters ? fs_canvass_note(canvass, peer, 0, end->message) : NULL;
}

struct fs_error *fs_canvass_failure(const struct fs_canvass *canvass)
{
	const char *service = canvass->invocation->process.service;
	const fs_absences *absences = &canvass->absences;
	if (!absences->count)
		return fs_error_remedy(fs_error_new(FS_GONE,
						    "no host that allows inspection runs the service '%s'",
						    service),
				       "see 'fleetstack hosts'");
	const struct fs_absence *last = &absences->items[absences->count - 1];
	if (absences->count == 1)
		return fs_error_new(FS_UNAVAILABLE, "on %s: %s", last->host, last->reason);
	return fs_error_new(FS_UNAVAILABLE, "all %zu hosts or processes failed; the last, on %s: %s",
			    absences->count, last->host, last->reason);
}
