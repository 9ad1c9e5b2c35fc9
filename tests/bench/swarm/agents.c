/* An agent's sender and long poll, on the product's own numbering, precedents and pace. */
#include "common/base/random.h"
#include "proto/clocks.h"
#include "proto/packed.h"
#include "proto/relay.pb-c.h"
#include "proto/rpc/wire.h"
#include "tests/bench/swarm/swarm.h"

/* As in proto/rpc/client.c and agent/relay/link.c. */
#define CONNECT_TIME (5 * FS_SECOND)
#define POLL_WAIT (20 * FS_SECOND)
#define POLL_ANSWER_TIME (10 * FS_SECOND)
#define POLL_BACKOFF_FIRST (100 * FS_MILLISECOND)
#define POLL_BACKOFF_LONGEST (10 * FS_SECOND)

enum {
	PUSH_ID = 1,
	POLL_ID,
};

static void spool(struct agent *agent, struct pending pending)
{
	need(fs_array_push(&agent->profiles, pending) ? NULL : &fs_error_nomem);
}

static struct pending seal(struct agent *agent, uint32_t bug, int64_t time)
{
	swarm.sealed++;
	return (struct pending){ ++agent->sequence, bug, time };
}

void start_agent(struct agent *agent, unsigned number, int64_t start)
{
	static struct fs_arena names;
	*agent = (struct agent){ .number = number,
				 .next_sealing = start,
				 .next_poll = swarm.polls ? start : FS_NEVER };
	fs_random_bytes(agent->poll_key, sizeof agent->poll_key);
	need(name_host(number, &names, &agent->host));
}

void add_backlog(struct agent *agent, unsigned count)
{
	for (int64_t now = fs_clock_boot(); count; count--)
		spool(agent, seal(agent, 0, now - count * swarm.interval));
	agent->has_fresh = false;
}

void add_crash(struct agent *agent, uint32_t bug)
{
	if (agent->crash.bug)
		return;
	agent->crash = seal(agent, bug, fs_clock_boot());
	agent->has_urgent = true;
}

bool has_finished(const struct agent *agent)
{
	return agent->next_sealing > swarm.sealing_until && !agent->profiles.count && !agent->crash.bug &&
	       !agent->pushing.deadline;
}

/* As in agent/uplink/sender.c. */
static int64_t next_push(const struct agent *agent)
{
	/* The first call on a link carries the status, so it counts as current. */
	bool is_current = agent->profiles.count && (agent->has_fresh || !agent->is_connected);
	if (agent->pushing.deadline || (!agent->crash.bug && !is_current))
		return FS_NEVER;
	return agent->has_urgent ? 0 : agent->pace.not_before;
}

int64_t next_backlog(const struct agent *agent)
{
	if (agent->pushing.deadline || !agent->profiles.count || !agent->is_connected || agent->crash.bug)
		return FS_NEVER;
	return FS_MAX(agent->pace.not_before, agent->pace.backlog_not_before);
}

/* `request` has its method, and what is peculiar to that. Returns the precedent that it makes, if it is to.
 */
static struct fs_precedent *call(struct agent *agent, uint32_t id, Fs__Request *request,
				 const ProtobufCMessage *message, int64_t timeout)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_AUTO(buffer) struct fs_buffer body = { 0 };
	FS_AUTO(free) struct fs_precedent *follows = request->keep_as ? fs_take(agent->precedent) : NULL;
	need(fs_message_pack(message, &packed)
		     ?: fs_packed_compress(message->descriptor, &packed,
					   follows ? follows->prefix : fs_bytes(NULL, 0), &body));
	Fs__Clocks clocks = fs_clocks_read();
	Fs__Request whole = *request;
	whole.protocol_version = FS_PROTOCOL_VERSION;
	whole.token = swarm.credentials.token;
	whole.timeout_ms = (uint32_t)(timeout / FS_MILLISECOND);
	whole.clocks = &clocks;
	whole.body = fs_bytes(body.data, body.size);
	clocks.boot_id = agent->host.machine_id;
	struct fs_precedent *keeps = whole.keep_as ? fs_precedent_new(&whole, &packed) : NULL;
	if (follows) {
		whole.follows = follows->number;
		whole.method = whole.token = clocks.boot_id = "";
	}
	link_send(&agent->link, id, &whole);
	return keeps;
}

static void send_push(struct agent *agent)
{
	struct pushing *pushing = &agent->pushing;
	need(make_batch(agent, pushing->pending, pushing->defines_all, &pushing->push)
		     ?: fs_numbering_spell(&agent->numbering, &pushing->arena, pushing->push.batch,
					   &pushing->spelling));
	Fs__PushRequest message = FS__PUSH_REQUEST__INIT;
	message.status = pushing->push.status;
	message.batch = pushing->spelling.batch;
	message.short_batch = pushing->spelling.short_batch;
	message.wants_numbers = message.batch != NULL;
	Fs__Request request = FS__REQUEST__INIT;
	request.method = "fleetstack.v1.Ingest/Push";
	request.priority = pushing->push.priority;
	request.keep_as = request.priority == FS__PRIORITY__URGENT ? 0 : ++agent->kept;
	pushing->keeps = call(agent, PUSH_ID, &request, &message.base, FS_PUSH_TIMEOUT);
	pushing->deadline = fs_clock_boot() + FS_PUSH_TIMEOUT;
}

static void choose_push(struct agent *agent)
{
	struct pushing *pushing = &agent->pushing;
	*pushing = (struct pushing){ .pending = agent->crash,
				     .push = { &pushing->arena, .priority = FS__PRIORITY__URGENT } };
	agent->has_urgent = false;
	if (agent->crash.bug)
		return;
	pushing->pending = agent->profiles.items[--agent->profiles.count];
	pushing->push.priority =
		agent->has_fresh || !agent->is_connected ? FS__PRIORITY__CURRENT : FS__PRIORITY__BACKLOG;
	agent->has_fresh = false;
}

static void end_push(struct agent *agent, bool is_stored)
{
	struct pushing *pushing = &agent->pushing;
	fs_pace_note(&agent->pace, &pushing->push,
		     is_stored ? NULL : &(struct fs_error){ .code = FS_UNAVAILABLE }, fs_clock_boot());
	if (!is_stored && !pushing->pending.bug)
		spool(agent, pushing->pending);
	/* The real sender keeps a status that it could not deliver, and the newest profile goes with that. */
	agent->has_fresh |= !is_stored && pushing->push.priority == FS__PRIORITY__CURRENT;
	fs_arena_fini(&pushing->arena);
	free(fs_take(pushing->keeps));
	pushing->deadline = 0;
}

static void count_stored(struct agent *agent, const Fs__PushReply *reply)
{
	const struct pushing *pushing = &agent->pushing;
	const Fs__Batch *batch = pushing->push.batch;
	for (size_t i = 0; i < batch->n_profiles; i++)
		for (size_t j = 0; j < batch->profiles[i]->n_counts; j++)
			swarm.samples += batch->profiles[i]->counts[j];
	swarm.deaths += batch->n_crashes;
	swarm.duplicates += reply->duplicate;
	swarm.backlog += pushing->push.priority == FS__PRIORITY__BACKLOG;
	swarm.batches++;
	note_stored(batch);
	agent->is_connected = true;
	int64_t ready = FS_MAX(pushing->pending.sealed, agent->dialled);
	if (pushing->push.priority == FS__PRIORITY__CURRENT)
		swarm.waits[FS_MIN((fs_clock_boot() - ready) / FS_MILLISECOND, WAIT_MS_MAX)]++;
	if (pushing->pending.bug) {
		agent->crash.bug = 0;
		agent->crash_ready = ready;
	}
}

static void on_pushed(struct agent *agent, const Fs__Response *response)
{
	struct pushing *pushing = &agent->pushing;
	pushing->push.retry_after = response->retry_after_ms * FS_MILLISECOND;
	if (response->kept)
		agent->precedent = fs_take(pushing->keeps);
	if (response->status) {
		swarm.refusals++;
		end_push(agent, false);
		return;
	}
	const Fs__PushReply *reply = NULL;
	need(fs_message_decompress(&pushing->arena, &fs__push_reply__descriptor, response->body.data,
				   response->body.len, &reply));
	if (reply->n_missing_stacks || (pushing->spelling.short_batch && !reply->numbers)) {
		need(pushing->defines_all ? fs_error_new(FS_MALFORMED, "stacks that were defined are missed")
					  : NULL);
		pushing->defines_all = reply->n_missing_stacks;
		fs_numbering_fini(&agent->numbering);
		free(fs_take(pushing->keeps));
		send_push(agent);
		return;
	}
	if (reply->numbers)
		fs_numbering_learn(&agent->numbering, &pushing->spelling, reply->numbers);
	count_stored(agent, reply);
	end_push(agent, true);
}

/* The first on a link does not wait, so that its answer shows the agent to be back. */
static void send_poll(struct agent *agent)
{
	int64_t wait = agent->is_polling ? fs_backoff(1, POLL_WAIT, POLL_WAIT) : 0;
	Fs__AwaitRequest message = FS__AWAIT_REQUEST__INIT;
	message.key = fs_bytes(agent->poll_key, sizeof agent->poll_key);
	message.host = &agent->host;
	message.instance = agent->host.machine_id;
	message.wait_ms = (uint32_t)(wait / FS_MILLISECOND);
	Fs__Request request = FS__REQUEST__INIT;
	request.method = "fleetstack.v1.Relay/Await";
	free(call(agent, POLL_ID, &request, &message.base, wait + POLL_ANSWER_TIME));
	agent->poll_deadline = fs_clock_boot() + wait + POLL_ANSWER_TIME;
	agent->next_poll = FS_NEVER;
}

static void end_poll(struct agent *agent, bool is_answered)
{
	agent->is_polling = is_answered;
	agent->poll_deadline = 0;
	agent->poll_failures = is_answered ? 0 : agent->poll_failures + 1;
	agent->next_poll = is_answered
				   ? 0
				   : fs_clock_boot() + fs_backoff(agent->poll_failures, POLL_BACKOFF_FIRST,
								  POLL_BACKOFF_LONGEST);
}

static void take_answers(struct agent *agent)
{
	ProtobufCBinaryData answer;
	for (uint32_t id; link_receive(&agent->link, &id, &answer);) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		const Fs__Response *response = NULL;
		need(fs_message_unpack(&arena, &fs__response__descriptor, answer.data, answer.len,
				       &response));
		if (response->status && response->status != FS__STATUS__UNAVAILABLE &&
		    response->status != FS__STATUS__DEADLINE_EXCEEDED)
			need(fs_error_new(FS_DENIED, "%s", response->message));
		if (id == PUSH_ID)
			on_pushed(agent, response);
		else
			end_poll(agent, !response->status);
	}
}

/* Each call fails that was under way, or waited for the link. */
static void lose_link(struct agent *agent, int64_t now)
{
	link_close(&agent->link);
	free(fs_take(agent->precedent));
	agent->is_connected = agent->is_polling = false;
	bool was_due = next_push(agent) <= now;
	if (was_due)
		choose_push(agent);
	if (was_due || agent->pushing.deadline) {
		swarm.failures++;
		agent->pushing.push.retry_after = 0;
		end_push(agent, false);
	}
	if (agent->poll_deadline || agent->next_poll <= now)
		end_poll(agent, false);
}

static int64_t deadline_of(const struct agent *agent)
{
	if (agent->link.tls && !agent->link.is_up)
		return agent->dialled + CONNECT_TIME;
	return FS_MIN(agent->pushing.deadline ?: FS_NEVER, agent->poll_deadline ?: FS_NEVER);
}

/* False if the link has failed. */
static bool use_link(struct agent *agent, int64_t now, bool sends_backlog)
{
	struct link *link = &agent->link;
	if (!link->tls && FS_MIN(next_push(agent), agent->next_poll) > now)
		return true;
	if (!link->tls) {
		agent->dialled = now;
		return link_dial(link);
	}
	for (bool has_more = true; has_more;) {
		bool was_up = link->is_up;
		if (!link_turn(link))
			return false;
		size_t unsent = link->out.size;
		agent->pace.not_before = link->is_up && !was_up ? 0 : agent->pace.not_before;
		take_answers(agent);
		if (link->is_up &&
		    FS_MIN(next_push(agent), sends_backlog ? next_backlog(agent) : FS_NEVER) <= now) {
			choose_push(agent);
			send_push(agent);
		}
		if (link->is_up && agent->next_poll <= now)
			send_poll(agent);
		has_more = link->out.size > unsent;
	}
	return now < deadline_of(agent);
}

int64_t run_agent(struct agent *agent, bool sends_backlog)
{
	int64_t now = fs_clock_boot();
	for (; agent->next_sealing <= FS_MIN(now, swarm.sealing_until);
	     agent->next_sealing += swarm.interval) {
		spool(agent, seal(agent, 0, agent->next_sealing));
		agent->has_fresh = true;
	}
	if (!use_link(agent, now, sends_backlog))
		lose_link(agent, now);
	int64_t next = FS_MIN(deadline_of(agent),
			      agent->next_sealing > swarm.sealing_until ? FS_NEVER : agent->next_sealing);
	return agent->link.tls && !agent->link.is_up
		       ? next
		       : FS_MIN(next, FS_MIN(next_push(agent), agent->next_poll));
}
