/* Each agent has a thread that pushes and one that polls, on the product's own client, numbering and pace. */
#include "common/base/log.h"
#include "common/base/random.h"
#include "proto/relay.pb-c.h"
#include "proto/rpc/line.h"
#include "tests/bench/swarm/swarm.h"

#define STACK_SIZE (256 * FS_KIB)
/* As in agent/relay/link.c. */
#define POLL_WAIT (20 * FS_SECOND)
#define POLL_ANSWER_TIME (10 * FS_SECOND)
#define POLL_BACKOFF_FIRST (100 * FS_MILLISECOND)
#define POLL_BACKOFF_LONGEST (10 * FS_SECOND)

static void need(struct fs_error *error)
{
	if (fs_log_failure(FS_LOG_ERROR, "swarm_failed", error))
		_exit(1);
}

static void spool(struct agent *agent, int64_t sealed)
{
	need(fs_array_push(&agent->profiles, (struct pending){ ++agent->sequence, sealed, 0 })
		     ? NULL
		     : &fs_error_nomem);
	swarm.sealed++;
}

void add_backlog(struct agent *agent, unsigned count)
{
	FS_LOCK(&agent->mutex);
	for (int64_t now = fs_clock_boot(); count; count--)
		spool(agent, now - count * swarm.interval);
	agent->has_fresh = false;
	pthread_cond_signal(&agent->changed);
}

void add_crash(struct agent *agent, uint32_t bug)
{
	FS_LOCK(&agent->mutex);
	if (agent->crash.bug)
		return;
	agent->crash = (struct pending){ ++agent->sequence, fs_clock_boot(), bug };
	agent->has_urgent = true;
	swarm.sealed++;
	pthread_cond_signal(&agent->changed);
}

void wake_agent(struct agent *agent)
{
	FS_LOCK(&agent->mutex);
	pthread_cond_signal(&agent->changed);
}

/* In the order of agent/uplink/sender.c. False once all is sent, and no more is to come. */
static bool await_work(struct agent *agent, struct pending *ret, Fs__Priority *ret_priority)
{
	FS_LOCK(&agent->mutex);
	for (;;) {
		int64_t now = fs_clock_boot(), wake = agent->pace.not_before;
		for (; agent->next_sealing <= FS_MIN(now, swarm.sealing_until);
		     agent->next_sealing += swarm.interval) {
			spool(agent, agent->next_sealing);
			agent->has_fresh = true;
		}
		bool is_sealing = agent->next_sealing <= swarm.sealing_until;
		if (agent->crash.bug && (now >= wake || agent->has_urgent)) {
			agent->has_urgent = false;
			*ret = agent->crash;
			*ret_priority = FS__PRIORITY__URGENT;
			return true;
		}
		wake = agent->has_fresh || agent->crash.bug ? wake
							    : FS_MAX(wake, agent->pace.backlog_not_before);
		if (agent->profiles.count && now >= wake) {
			*ret = agent->profiles.items[--agent->profiles.count];
			*ret_priority = agent->has_fresh ? FS__PRIORITY__CURRENT : FS__PRIORITY__BACKLOG;
			agent->has_fresh = false;
			return true;
		}
		bool is_idle = !agent->profiles.count && !agent->crash.bug;
		if (is_idle && !is_sealing)
			return false;
		fs_wait_until(&agent->changed, &agent->mutex,
			      FS_MIN(is_idle ? FS_NEVER : wake, is_sealing ? agent->next_sealing : FS_NEVER));
	}
}

static void count_stored(const struct fs_push *push)
{
	const Fs__Batch *batch = push->batch;
	for (size_t i = 0; i < batch->n_profiles; i++)
		for (size_t j = 0; j < batch->profiles[i]->n_counts; j++)
			swarm.samples += batch->profiles[i]->counts[j];
	swarm.deaths += batch->n_crashes;
	swarm.duplicates += push->reply->duplicate;
	swarm.backlog += push->priority == FS__PRIORITY__BACKLOG;
	swarm.batches++;
	note_stored(batch);
}

/* Under the agent's mutex. */
static void set_state(bool *flag, atomic_uint_fast64_t *count, bool value)
{
	*count += (uint64_t)(value - *flag);
	*flag = value;
}

static void settle(struct agent *agent, struct pending pending, const struct fs_push *push,
		   const struct fs_error *error, int64_t began)
{
	int64_t now = fs_clock_boot();
	FS_LOCK(&agent->mutex);
	fs_pace_note(&agent->pace, push, error, now);
	bool was_answered = !error || push->retry_after;
	set_state(&agent->is_connected, &swarm.connected, was_answered && (!error || agent->is_connected));
	agent->returned = was_answered ? agent->returned ?: began : 0;
	if (error) {
		*(was_answered ? &swarm.refusals : &swarm.failures) += 1;
		need(pending.bug || fs_array_push(&agent->profiles, pending) ? NULL : &fs_error_nomem);
		/* The real sender keeps the status that it could not deliver, and the newest profile goes
		 * with that. */
		agent->has_fresh |= push->priority == FS__PRIORITY__CURRENT;
		return;
	}
	int64_t ready = FS_MAX(pending.sealed, agent->returned);
	if (push->priority == FS__PRIORITY__CURRENT)
		swarm.waits[FS_MIN((now - ready) / FS_MILLISECOND, WAIT_MS_MAX)]++;
	if (pending.bug) {
		agent->crash.bug = 0;
		agent->crash_ready = ready;
	}
}

static struct fs_error *send_batch(struct agent *agent, struct pending pending, struct fs_push *push)
{
	need(make_batch(agent, pending, false, push));
	FS_TRY(fs_push(agent->pusher, &agent->numbering, push));
	if (!push->reply->n_missing_stacks)
		return NULL;
	need(make_batch(agent, pending, true, push));
	FS_TRY(fs_push(agent->pusher, &agent->numbering, push));
	need(push->reply->n_missing_stacks ? fs_error_new(FS_MALFORMED, "defined stacks are missed") : NULL);
	return NULL;
}

static void *push_all(void *context)
{
	struct agent *agent = context;
	struct pending pending;
	for (Fs__Priority priority; await_work(agent, &pending, &priority);) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		struct fs_push push = { &arena, .priority = priority };
		int64_t began = fs_clock_boot();
		FS_AUTO(error) struct fs_error *error = send_batch(agent, pending, &push);
		if (!error)
			count_stored(&push);
		else if (error->code != FS_UNAVAILABLE && error->code != FS_TIMEOUT)
			need(fs_take(error));
		settle(agent, pending, &push, error, began);
	}
	swarm.finished++;
	return NULL;
}

/* On the poll's thread. */
static _Thread_local int64_t poll_began;

static void on_connected(void *context)
{
	struct agent *agent = context;
	FS_LOCK(&agent->mutex);
	agent->pace.not_before = 0;
	agent->returned = poll_began;
	pthread_cond_signal(&agent->changed);
}

static void note_poll(struct agent *agent, bool is_polling)
{
	FS_LOCK(&agent->mutex);
	set_state(&agent->is_polling, &swarm.polling, is_polling);
}

/* The first after a failure does not wait, so that its answer shows the agent to be back. */
static void *poll_for_ever(void *context)
{
	struct agent *agent = context;
	uint8_t key[16];
	fs_random_bytes(key, sizeof key);
	for (unsigned failures = 0;;) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		int64_t wait = agent->is_polling ? fs_backoff(1, POLL_WAIT, POLL_WAIT) : 0;
		Fs__AwaitRequest request = FS__AWAIT_REQUEST__INIT;
		request.key = fs_bytes(key, sizeof key);
		request.host = &agent->host;
		request.instance = agent->host.machine_id;
		request.wait_ms = (uint32_t)(wait / FS_MILLISECOND);
		struct fs_rpc_call call = { &fs__relay__descriptor, "Await", &request.base,
					    wait + POLL_ANSWER_TIME, .arena = &arena };
		poll_began = fs_clock_boot();
		failures = fs_failed(fs_rpc_call(agent->poller, &call)) ? failures + 1 : 0;
		note_poll(agent, !failures);
		int64_t rest = failures ? fs_backoff(failures, POLL_BACKOFF_FIRST, POLL_BACKOFF_LONGEST) : 0;
		if (rest)
			nanosleep(&(struct timespec){ rest / FS_SECOND, rest % FS_SECOND }, NULL);
	}
	return NULL;
}

static struct fs_error *start_thread(void *(*run)(void *), struct agent *agent)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_attr_setguardsize(&attributes,
				  0); /* or 10,000 agents would come close to the limit on mappings */
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_t thread;
	int result = pthread_create(&thread, &attributes, run, agent);
	pthread_attr_destroy(&attributes);
	return result ? fs_error_os(result, "start agent %u", agent->number) : NULL;
}

struct fs_error *start_agent(struct agent *agent, unsigned number, int64_t first_sealing)
{
	static struct fs_arena names;
	*agent = (struct agent){ .number = number,
				 .next_sealing = first_sealing,
				 .mutex = PTHREAD_MUTEX_INITIALIZER,
				 .changed = PTHREAD_COND_INITIALIZER };
	FS_TRY(name_host(number, &names, &agent->host));
	FS_TRY(fs_rpc_client_open_shared(swarm.url, &swarm.credentials,
					 &(struct fs_sharing){ agent->host.name, false, on_connected, agent },
					 &agent->pusher));
	FS_TRY(start_thread(push_all, agent));
	if (!swarm.polls)
		return NULL;
	FS_TRY(fs_rpc_client_open_shared(swarm.url, &swarm.credentials,
					 &(struct fs_sharing){ agent->host.name, .polls = true },
					 &agent->poller));
	return start_thread(poll_for_ever, agent);
}
