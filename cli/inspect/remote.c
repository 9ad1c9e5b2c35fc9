#include "cli/inspect/inspect.h"
#include "cli/inspect/interrupt.h"
#include "common/base/array.h"

/* Which of a host's several agents has the target. */
struct search {
	struct fs_arena *arena;
	FS_ARRAY(Fs__WatchedProcess *) found;
	const char *instance;	  /* of the agent that had the first */
	struct fs_error *failure; /* of an agent that might have had it */
};

static void fs_cleanup_search(struct search *search)
{
	fs_array_fini(&search->found);
	fs_error_free(search->failure);
}

static struct fs_error *note_matches(void *state, const struct fs_peer *peer, const Fs__RelayEvent *event)
{
	struct search *search = state;
	for (size_t i = 0; event->list && i < event->list->n_processes; i++) {
		Fs__WatchedProcess *process = event->list->processes[i];
		bool known = false;
		FS_ARRAY_EACH(other, &search->found)
			known |= (*other)->pid == process->pid && (*other)->started_ns == process->started_ns;
		if (known)
			continue;
		FS_TRY(fs_message_dup(search->arena, &process->base, &process));
		FS_NEED(fs_array_push(&search->found, process));
		search->instance = search->instance ?: peer->joined->instance;
	}
	return NULL;
}

static struct fs_error *note_failure(void *state, const struct fs_peer *peer FS_UNUSED,
				     const Fs__InspectEnd *end)
{
	struct search *search = state;
	search->failure = search->failure ?: fs_end_error(end);
	return NULL;
}

static struct fs_error *locate(struct fs_arena *arena, const struct fs_relay_line *line,
			       const Fs__StartRequest *request, const Fs__StartReply *started,
			       const char **ret)
{
	FS_AUTO(search) struct search search = { .arena = arena };
	FS_TRY(fs_relayed_follow(
		arena, line, started,
		&(struct fs_relay_listener){ note_matches, note_failure, .state = &search }));
	if (!search.found.count && search.failure)
		return fs_error_wrap(fs_take(search.failure), "on %s", request->host);
	*ret = search.instance;
	return fs_order_require_one(request->order, request->host, search.found.items, search.found.count);
}

struct relaying {
	struct fs_arena *arena;
	struct fs_listener *listener;
};

static struct fs_error *pass_on(void *state, const struct fs_peer *peer, const Fs__RelayEvent *event)
{
	const struct fs_listener *listener = ((struct relaying *)state)->listener;
	return event->event ? listener->hear(listener->state, peer->joined->host->name, event->event) : NULL;
}

static struct fs_error *take_end(void *state, const struct fs_peer *peer, const Fs__InspectEnd *end)
{
	struct relaying *relaying = state;
	struct fs_error *error = fs_end_error(end);
	const char *where = fs_arena_printf(relaying->arena, " on %s", peer->joined->host->name);
	if (error)
		return !where || strstr(end->message, where) ? error : fs_error_wrap(error, "%s", where + 1);
	FS_NEED(relaying->listener->closing_words = fs_arena_strdup(relaying->arena, end->message));
	return NULL;
}

struct fs_error *fs_inspect_remotely(struct fs_arena *arena, const struct fs_relay_line *line,
				     const Fs__StartRequest *request, struct fs_listener *listener)
{
	Fs__StartReply *started = NULL;
	FS_TRY(fs_relayed_start(arena, line, request, &started));
	listener->closing_words = "";
	if (started->locating) {
		Fs__StartRequest narrowed = *request;
		FS_TRY(locate(arena, line, request, started, &narrowed.agent));
		if (fs_interrupted())
			return NULL;
		FS_TRY(fs_relayed_start(arena, line, &narrowed, &started));
	}
	struct relaying relaying = { arena, listener };
	return fs_relayed_follow(arena, line, started,
				 &(struct fs_relay_listener){ pass_on, take_end, .state = &relaying });
}
