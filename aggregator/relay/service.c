#include "aggregator/relay/cluster.h"

#define BUSY_TICK (100 * FS_MILLISECOND)
#define IDLE_TICK FS_SECOND

struct fs_error *fs_relay_open(struct fs_store *store, int dir, struct fs_relay **ret)
{
	FS_AUTO(relay) struct fs_relay *relay = calloc(1, sizeof *relay);
	FS_NEED(relay);
	relay->store = store;
	relay->audit.dir = dir;
	pthread_mutex_init(&relay->audit.mutex, NULL);
	pthread_mutex_init(&relay->mutex, NULL);
	pthread_cond_init(&relay->changed, NULL);
	FS_TRY(fs_journal_open(store, &relay->audit.journal) ?: fs_mail_open(relay));
	*ret = fs_take(relay);
	return NULL;
}

static void on_hangup(void *state, int connection)
{
	struct fs_relay *relay = state;
	FS_LOCK(&relay->mutex);
	fs_agents_hang_up(relay, connection);
	fs_sessions_hang_up(relay, connection);
}

struct fs_error *fs_relay_park(struct fs_relay *relay, struct fs_rpc_context *context)
{
	FS_NEED(fs_array_push(&relay->starters, context->waiter));
	if (!context->resumed)
		pthread_cond_signal(&relay->changed);
	context->parked = true;
	return NULL;
}

void fs_relay_dismiss_here(struct fs_relay *relay, uint64_t token_id)
{
	fs_agents_dismiss(relay, token_id);
	FS_MAP_EACH(struct session, session, &relay->sessions)
		if (session->token_id == token_id)
			fs_session_remove(relay, session, "its token was revoked");
}

/* A peer that misses the letter refuses the token's poll when that ends. */
void fs_relay_dismiss(struct fs_relay *relay, uint64_t token_id)
{
	Fs__Letter letter = FS__LETTER__INIT;
	letter.revoked_token = token_id;
	fs_error_free(relay->mail ? fs_mail_find_peers(relay) : NULL);
	FS_LOCK(&relay->mutex);
	fs_relay_dismiss_here(relay, token_id);
	for (size_t i = 0; relay->mail && i < relay->mail->peers.count; i++)
		fs_mail_send(relay, relay->mail->peers.items[i], &letter);
}

struct fs_audit *fs_relay_audit(struct fs_relay *relay)
{
	return &relay->audit;
}

struct fs_rpc_service fs_relay_service(struct fs_relay *relay)
{
	static const struct fs_rpc_method methods[] = {
		{ "Start", FS_ROLE_OPERATOR, fs_relay_handle_start },
		{ "Follow", FS_ROLE_OPERATOR, fs_relay_handle_follow },
		{ "Await", FS_ROLE_AGENT, fs_relay_handle_await },
		{ "Post", FS_ROLE_AGENT, fs_relay_handle_post },
	};
	/* The threads are for Start, which reads the store and waits for the disk. */
	return (struct fs_rpc_service){ &fs__relay__descriptor, methods,
					FS_COUNT(methods),	.threads = 4,
					.queue_max = 512,	.state = relay,
					.parked_max = 100000,	.on_refusal = fs_relay_on_refusal,
					.on_hangup = on_hangup };
}

static void *do_chores(void *context)
{
	struct fs_relay *relay = context;
	FS_LOCK(&relay->mutex);
	for (int64_t next_round = 0; !relay->stopping;) {
		int64_t now = fs_clock_boot();
		if (now >= next_round) {
			fs_agents_keep_time(relay, now);
			next_round = now + IDLE_TICK;
		}
		fs_sessions_keep_time(relay, now);
		FS_ARRAY_EACH(starter, &relay->starters)
			fs_rpc_wake(*starter);
		bool busy = relay->starters.count || fs_map_count(&relay->sessions);
		relay->starters.count = 0;
		fs_wait_until(&relay->changed, &relay->mutex, busy ? now + BUSY_TICK : next_round);
	}
	return NULL;
}

struct fs_error *fs_relay_start_chores(struct fs_relay *relay)
{
	int result = pthread_create(&relay->chores, NULL, do_chores, relay);
	if (result)
		return fs_error_os(result, "start the relay's thread");
	struct fs_error *error = fs_mail_start(relay);
	if (error)
		fs_relay_stop_chores(relay);
	return error;
}

static void ask_to_stop(struct fs_relay *relay)
{
	FS_LOCK(&relay->mutex);
	relay->stopping = true;
	fs_mail_nudge(relay);
	pthread_cond_signal(&relay->changed);
}

void fs_relay_stop_chores(struct fs_relay *relay)
{
	ask_to_stop(relay);
	pthread_join(relay->chores, NULL);
	fs_mail_stop(relay);
}

void fs_relay_close(struct fs_relay *relay)
{
	if (!relay)
		return;
	/* The server has gone, and with it all that could be woken. */
	FS_MAP_EACH(struct agent, agent, &relay->agents)
		agent->poll = (struct fs_rpc_waiter){ 0 };
	FS_MAP_EACH(struct session, session, &relay->sessions) {
		session->follower = (struct fs_rpc_waiter){ 0 };
		fs_session_remove(relay, session, "the aggregator stopped");
	}
	FS_MAP_EACH(struct agent, agent, &relay->agents)
		fs_arena_fini(&agent->strings);
	fs_map_fini(&relay->agents);
	fs_map_fini(&relay->agents_by_connection);
	fs_map_fini(&relay->agents_of_name);
	fs_array_fini(&relay->starters);
	fs_mail_close(relay);
	fs_journal_close(relay->audit.journal);
	free(relay);
}
