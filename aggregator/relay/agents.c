#include "aggregator/relay/cluster.h"
#include "common/base/text.h"
#include "proto/quota.h"

#define POLL_MAX FS_MINUTE
/* For this long a lost agent is known to be offline, whatever its last status says. */
#define LOST_MEMORY (5 * FS_MINUTE)

enum {
	AGENTS_MAX = 200000,
	AGENTS_OF_A_NAME_MAX = 2000,
	JOBS_LISTED_MAX = 256,
};

/* Without memory, its closing is noticed only while a poll waits. */
static void set_connection(struct fs_relay *relay, struct agent *agent, int connection)
{
	struct fs_map *map = &relay->agents_by_connection;
	struct agent **known = fs_map_get(map, &agent->connection, sizeof connection);
	if (known && *known == agent)
		fs_map_remove(map, known);
	agent->connection = connection;
	if (connection && (known = fs_map_put(map, &connection, sizeof connection, sizeof(void *), NULL)))
		*known = agent;
}

static void lose(struct fs_relay *relay, struct agent *agent, const char *how)
{
	agent->lost = fs_clock_wall();
	set_connection(relay, agent, 0);
	fs_rpc_wake(agent->poll);
	for (struct job *job = LIST_FIRST(&agent->jobs), *next; job; job = next) {
		next = LIST_NEXT(job, of_agent);
		fs_job_end(relay, job, FS__STATUS__UNAVAILABLE, how);
	}
}

void fs_agents_hang_up(struct fs_relay *relay, int connection)
{
	struct agent **agent = fs_map_get(&relay->agents_by_connection, &connection, sizeof connection);
	if (agent)
		lose(relay, *agent, AGENT_HUNG_UP);
}

void fs_agents_dismiss(struct fs_relay *relay, uint64_t token_id)
{
	FS_MAP_EACH(struct agent, agent, &relay->agents)
		if (!agent->lost && agent->token_id == token_id)
			lose(relay, agent, "the agent's token was revoked");
}

static bool is_deaf(const struct agent *agent, int64_t now)
{
	for (const struct job *job = LIST_FIRST(&agent->jobs); job; job = LIST_NEXT(job, of_agent))
		if (!job->acknowledged && now > job->acknowledge_by)
			return true;
	return now > agent->poll_ends + AGENT_PATIENCE;
}

static void forget(struct fs_relay *relay, struct agent *agent)
{
	unsigned *namesakes = fs_map_get(&relay->agents_of_name, agent->host.name, strlen(agent->host.name));
	if (namesakes && !--*namesakes)
		fs_map_remove(&relay->agents_of_name, namesakes);
	fs_arena_fini(&agent->strings);
	fs_map_remove(&relay->agents, agent);
}

void fs_agents_keep_time(struct fs_relay *relay, int64_t now)
{
	FS_MAP_EACH(struct agent, agent, &relay->agents) {
		if (now >= agent->poll_ends)
			fs_rpc_wake(agent->poll);
		if (!agent->lost && is_deaf(agent, now))
			lose(relay, agent,
			     "the agent does not answer; fix: check that it runs, and its network");
		if (agent->lost && now > agent->poll_ends + LOST_MEMORY)
			forget(relay, agent);
	}
}

static struct fs_error *add_agent(struct fs_relay *relay, const struct fs_secret *key,
				  const Fs__AwaitRequest *request, struct agent **ret)
{
	if (fs_map_count(&relay->agents) >= AGENTS_MAX)
		return fs_quota_refuse(
			FS_QUOTA_RELAY_AGENTS,
			fs_error_new(FS_UNAVAILABLE, "the relay is at its limit of %d agents", AGENTS_MAX));
	const char *name = request->host->name;
	unsigned *namesakes = fs_map_put(&relay->agents_of_name, name, strlen(name), sizeof *namesakes, NULL);
	FS_NEED(namesakes);
	if (*namesakes >= AGENTS_OF_A_NAME_MAX)
		return fs_quota_refuse(FS_QUOTA_RELAY_AGENTS,
				       fs_error_new(FS_UNAVAILABLE,
						    "the relay is at its limit of %d agents for %s",
						    AGENTS_OF_A_NAME_MAX, name));
	FS_AUTO(arena) struct fs_arena strings = { 0 };
	struct agent agent = { .host = FS__HOST__INIT, .key = *key, .lost = fs_clock_wall() };
	FS_NEED((agent.host.name = fs_arena_strdup(&strings, request->host->name)) &&
		(agent.host.machine_id = fs_arena_strdup(&strings, request->host->machine_id)) &&
		(agent.instance = fs_arena_strdup(&strings, request->instance)));
	FS_NEED(*ret = fs_map_put(&relay->agents, key, sizeof *key, sizeof agent, NULL));
	++*namesakes;
	agent.strings = strings;
	strings = (struct fs_arena){ 0 };
	**ret = agent;
	return NULL;
}

static void welcome(struct fs_relay *relay, struct agent *agent)
{
	agent->lost = 0;
	FS_MAP_EACH(struct session, session, &relay->sessions)
		if (fs_order_is_standing(session->order) && !session->cancelled &&
		    fs_census_host_fits(session->host, agent->host.name))
			fs_session_join(relay, session, &(struct chosen){ .agent = agent });
}

static const Fs__JobState *find_state(const Fs__AwaitRequest *request, const struct job *job)
{
	for (size_t i = 0; i < request->n_jobs; i++) {
		ProtobufCBinaryData ticket = request->jobs[i]->ticket;
		if (ticket.len == sizeof job->ticket && memcmp(ticket.data, &job->ticket, ticket.len) == 0)
			return request->jobs[i];
	}
	return NULL;
}

static void take_states(struct fs_relay *relay, struct agent *agent, const Fs__AwaitRequest *request)
{
	for (struct job *job = LIST_FIRST(&agent->jobs), *next; job; job = next) {
		next = LIST_NEXT(job, of_agent);
		const Fs__JobState *state = find_state(request, job);
		job->acknowledged |= state != NULL;
		if (state && *state->refusal)
			fs_job_end(relay, job, FS__STATUS__RESOURCE_EXHAUSTED, state->refusal);
		else if (!state && job->acknowledged)
			fs_job_end(relay, job, FS__STATUS__UNAVAILABLE,
				   "the agent gave the inspection up when its connection failed");
	}
}

static struct fs_error *give_job(struct fs_arena *arena, const struct job *job, Fs__AwaitReply *reply)
{
	Fs__Job *message;
	FS_NEED(FS_MESSAGE_NEW(arena, message, job));
	message->ticket =
		fs_bytes(fs_arena_copy(arena, &job->ticket, sizeof job->ticket), sizeof job->ticket);
	FS_NEED(message->ticket.data);
	reply->begin[reply->n_begin++] = message;
	return fs_message_dup(arena, &job->session->order->base, &message->order);
}

static struct fs_error *list_changes(const struct fs_relay *relay, struct fs_arena *arena,
				     const struct agent *agent, const Fs__AwaitRequest *request,
				     Fs__AwaitReply *reply)
{
	size_t count = 0;
	for (const struct job *job = LIST_FIRST(&agent->jobs); job; job = LIST_NEXT(job, of_agent))
		count++;
	FS_NEED(FS_ARENA_NEW(arena, reply->begin, count) &&
		FS_ARENA_NEW(arena, reply->cancel, request->n_jobs) &&
		FS_ARENA_NEW(arena, reply->abandon, request->n_jobs));
	for (const struct job *job = LIST_FIRST(&agent->jobs); job; job = LIST_NEXT(job, of_agent))
		if (!job->acknowledged)
			FS_TRY(give_job(arena, job, reply));
	for (size_t i = 0; i < request->n_jobs; i++) {
		const Fs__JobState *state = request->jobs[i];
		struct fs_secret ticket;
		FS_TRY(fs_secret_decode(state->ticket, &ticket));
		const struct job *job = fs_map_get(&relay->jobs, &ticket, sizeof ticket);
		if (!job || job->agent != agent)
			reply->abandon[reply->n_abandon++] = state->ticket;
		else if (job->session->cancelled && !state->cancelled)
			reply->cancel[reply->n_cancel++] = state->ticket;
	}
	return NULL;
}

static struct fs_error *check_await(const Fs__AwaitRequest *request, struct fs_secret *ret_key)
{
	FS_TRY(fs_host_validate(request->host));
	if (strlen(request->instance) > FS_NAME_MAX || request->n_jobs > JOBS_LISTED_MAX)
		return fs_error_new(FS_MALFORMED, "the agent's instance or its list of jobs is too long");
	return fs_secret_decode(request->key, ret_key);
}

static bool is_same_call(struct fs_rpc_waiter a, struct fs_rpc_waiter b)
{
	return a.slot == b.slot && a.call == b.call;
}

struct fs_error *fs_relay_handle_await(struct fs_rpc_context *context, const void *message,
				       void *reply_message)
{
	struct fs_relay *relay = context->state;
	const Fs__AwaitRequest *request = message;
	Fs__AwaitReply *reply = reply_message;
	struct fs_secret key;
	FS_TRY(check_await(request, &key) ?: fs_rpc_check_host(context, request->host->name));
	FS_LOCK(&relay->mutex);
	struct agent *agent = fs_map_get(&relay->agents, &key, sizeof key);
	if (context->resumed && (!agent || agent->lost || !is_same_call(agent->poll, context->waiter)))
		return NULL;
	if (!agent)
		FS_TRY(add_agent(relay, &key, request, &agent));
	FS_NEED(agent);
	FS_TRY(fs_rpc_check_host(context, agent->host.name)); /* the key may be another's */
	if (!context->resumed) {
		agent->token_id = context->token_id;
		agent->polled = context->received;
		fs_rpc_wake(agent->poll); /* one from a connection that it has given up */
		agent->poll = context->waiter;
		set_connection(relay, agent, context->connection);
		agent->poll_ends =
			context->received_boot + FS_MIN(request->wait_ms * FS_MILLISECOND, POLL_MAX);
		if (agent->lost)
			welcome(relay, agent);
		take_states(relay, agent, request);
	}
	if (context->caller_gone) {
		lose(relay, agent, AGENT_HUNG_UP);
		return NULL;
	}
	FS_TRY(list_changes(relay, context->arena, agent, request, reply));
	int64_t now = fs_clock_boot();
	context->parked = !reply->n_begin && !reply->n_cancel && !reply->n_abandon && now < agent->poll_ends;
	if (!context->parked)
		agent->poll_ends = now;
	return NULL;
}

struct fs_error *fs_job_note_pids(struct job *job, const uint32_t *pids, size_t count)
{
	while (job->pids.count < FS_MIN(count, FS_JOB_PIDS_MAX)) {
		uint32_t pid = pids[job->pids.count];
		FS_NEED(fs_array_push(&job->pids, pid));
	}
	return NULL;
}

struct fs_error *fs_agents_take_post(struct fs_relay *relay, const struct fs_rpc_context *caller,
				     const Fs__PostRequest *request, Fs__PostReply *reply)
{
	struct fs_secret ticket;
	FS_TRY(fs_secret_decode(request->ticket, &ticket));
	struct job *job = fs_map_get(&relay->jobs, &ticket, sizeof ticket);
	if (!job || job->agent->peer)
		return fs_error_new(FS_GONE, NO_SUCH_TICKET);
	FS_TRY(fs_rpc_check_host(caller, job->agent->host.name));
	bool is_repeat =
		request->offset < job->received && job->received - request->offset == request->data.len;
	if (request->data.len > FS_PIECE_MAX || (!is_repeat && request->offset != job->received))
		return fs_error_new(FS_MALFORMED, "the post is too large, or not the next of its stream");
	job->acknowledged = true;
	FS_TRY(fs_job_note_pids(job, request->pids, request->n_pids));
	reply->full = request->data.len && !is_repeat && !fs_job_add_data(relay, job, request->data);
	if (request->end && !reply->full)
		fs_job_end(relay, job, request->end->code, request->end->message);
	return NULL;
}

struct fs_error *fs_relay_handle_post(struct fs_rpc_context *context, const void *message, void *reply)
{
	struct fs_relay *relay = context->state;
	const Fs__PostRequest *request = message;
	uint32_t mark = relay->ticket_mark;
	if (relay->mail && request->ticket.len == FS_SECRET_SIZE)
		memcpy(&mark, request->ticket.data, sizeof mark);
	if (mark != relay->ticket_mark)
		return fs_forward_post(context, mark, request, reply);
	FS_LOCK(&relay->mutex);
	return fs_agents_take_post(relay, context, request, reply);
}
