#include "cli/commands/canvass.h"

/* An inspector's first event is that it is armed, or its end. */
struct catching {
	struct fs_canvass canvass;
	const Fs__CatchRequest *request;
	struct fs_listener *listener;
	int64_t deadline;
	uint32_t hits;

	/* The first round: the agents that had the order from the start, and the processes that they had
	 * then. */
	struct fs_map answered;	    /* agents */
	struct fs_map awaited;	    /* of struct key */
	struct fs_map armed, hosts; /* of struct key, and by name */
	bool announced, any_failed;
	size_t absences_told;
};

struct key {
	int64_t agent, pid, started;
};

static void fs_cleanup_catching(struct catching *catching)
{
	fs_cleanup_canvass(&catching->canvass);
	fs_map_fini(&catching->answered);
	fs_map_fini(&catching->awaited);
	fs_map_fini(&catching->armed);
	fs_map_fini(&catching->hosts);
}

static bool has_enough(void *state)
{
	const struct catching *catching = state;
	return catching->hits >= catching->request->count || fs_clock_boot() >= catching->deadline;
}

static const char *plural(size_t count, const char *ending)
{
	return count == 1 ? "" : ending;
}

/* Says what has been left out since the last time, and once the first round is over how it went. */
static struct fs_error *tell(struct catching *catching)
{
	const struct fs_canvass *canvass = &catching->canvass;
	if (has_enough(catching) || fs_interrupted())
		return NULL;
	for (; catching->absences_told < canvass->absences.count; catching->absences_told++) {
		const struct fs_absence *absence = &canvass->absences.items[catching->absences_told];
		if (absence->pid)
			fs_remark("Left out PID %u on %s: %s", absence->pid, absence->host, absence->reason);
		else
			fs_remark("Left out %s: %s", absence->host, absence->reason);
	}
	if (catching->announced || fs_map_count(&catching->answered) < canvass->started->agents ||
	    fs_map_count(&catching->awaited))
		return NULL;
	catching->announced = true;
	size_t processes = fs_map_count(&catching->armed), hosts = fs_map_count(&catching->hosts);
	if (!processes && catching->any_failed)
		return fs_error_wrap(fs_canvass_failure(canvass), "the catch could be set in no process");
	if (processes)
		fs_remark("The catch is armed in %zu process%s on %zu host%s.", processes,
			  plural(processes, "es"), hosts, plural(hosts, "s"));
	else
		fs_remark("No host that allows inspection runs '%s' now; each process that starts will be "
			  "armed.",
			  canvass->invocation->process.service);
	return NULL;
}

static struct fs_error *note_answer(struct catching *catching, const struct fs_peer *peer)
{
	FS_NEED(peer->number >= catching->canvass.started->agents ||
		fs_map_put(&catching->answered, &peer->number, sizeof peer->number, 0, NULL));
	return NULL;
}

static struct fs_error *take_list(struct catching *catching, const struct fs_peer *peer,
				  const Fs__ProcessList *list)
{
	for (size_t i = 0; i < list->n_processes && !catching->announced; i++) {
		struct key key = { peer->number, list->processes[i]->pid, list->processes[i]->started_ns };
		struct key *awaited = fs_map_put(&catching->awaited, &key, sizeof key, sizeof key, NULL);
		FS_NEED(awaited);
		*awaited = key;
	}
	return note_answer(catching, peer);
}

static struct fs_error *note_armed(struct catching *catching, const char *host, const struct key *key)
{
	bool added = false;
	FS_NEED(fs_map_put(&catching->armed, key, sizeof *key, 0, &added) &&
		fs_map_put(&catching->hosts, host, strlen(host), 0, NULL));
	if (added && catching->announced && !has_enough(catching))
		fs_remark("PID %u on %s is armed too.", (uint32_t)key->pid, host);
	return NULL;
}

static struct fs_error *take_hit(struct catching *catching, const char *host, const Fs__RelayEvent *relayed)
{
	const Fs__Hit *hit = relayed->event->hit;
	const char *core = hit->core_file;
	if (catching->hits++ < catching->request->count)
		return catching->listener->hear(catching->listener->state, host, relayed->event);
	fs_remark("Meanwhile it happened to PID %u on %s too%s%s",
		  hit->crash ? hit->crash->pid : relayed->process->pid, host, *core ? "; its core is " : ".",
		  core);
	return NULL;
}

static struct fs_error *take_event(struct catching *catching, const struct fs_peer *peer,
				   const Fs__RelayEvent *relayed)
{
	const Fs__InspectEvent *event = relayed->event;
	const char *host = peer->joined->host->name;
	struct key key = { peer->number, relayed->process->pid, relayed->process->started_ns };
	fs_map_forget(&catching->awaited, &key, sizeof key);
	if (event->end) {
		if (catching->announced)
			fs_map_forget(&catching->armed, &key, sizeof key);
		/* Processes come and go. */
		if (!event->end->code || event->end->code == FS__STATUS__NOT_FOUND)
			return NULL;
		catching->any_failed = true;
		return fs_canvass_note(&catching->canvass, peer, relayed->process->pid, event->end->message);
	}
	bool counts = false;
	FS_TRY(fs_canvass_claim(&catching->canvass, peer, relayed->process, &counts));
	if (!counts)
		return NULL;
	return event->hit ? take_hit(catching, host, relayed) : note_armed(catching, host, &key);
}

static struct fs_error *on_event(void *state, const struct fs_peer *peer, const Fs__RelayEvent *event)
{
	FS_TRY(event->list ? take_list(state, peer, event->list) : take_event(state, peer, event));
	return tell(state);
}

static struct fs_error *on_end(void *state, const struct fs_peer *peer, const Fs__InspectEnd *end)
{
	struct catching *catching = state;
	FS_MAP_EACH(struct key, key, &catching->awaited)
		if (key->agent == peer->number)
			fs_map_remove(&catching->awaited, key);
	FS_TRY(note_answer(catching, peer));
	FS_TRY(fs_canvass_note_end(&catching->canvass, peer, end));
	return tell(catching);
}

struct fs_error *fs_canvass_catch(struct fs_invocation *invocation, Fs__InspectRequest *request,
				  struct fs_listener *listener)
{
	int64_t timeout = request->catch_->timeout_ns;
	FS_AUTO(catching) struct catching catching = { .request = request->catch_, .listener = listener };
	FS_TRY(fs_canvass_start(&catching.canvass, invocation, request));
	catching.deadline = timeout ? fs_clock_boot() + timeout : FS_NEVER;
	FS_TRY(fs_canvass_follow(&catching.canvass,
				 &(struct fs_relay_listener){ on_event, on_end, has_enough, &catching }));
	char text[FS_TIME_TEXT_MAX];
	listener->closing_words = fs_interrupted() || !timeout
					  ? ""
					  : fs_arena_printf(invocation->arena, "the timeout of %s has passed",
							    fs_format_duration(timeout, text));
	FS_NEED(listener->closing_words);
	return NULL;
}
