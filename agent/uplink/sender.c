#include "agent/uplink/sender.h"

#include <stdio.h>

#include "agent/uplink/known_stacks.h"
#include "common/base/clock.h"
#include "common/base/health.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "proto/labels.h"
#include "proto/rpc/client.h"

/* One delivery makes two calls at most. */
#define DELIVERY_TIME_MAX (3 * FS_SENDER_CALL_TIMEOUT)
#define BACKOFF_FIRST (250 * FS_MILLISECOND)
#define BACKOFF_LONGEST (30 * FS_SECOND)
#define PAUSE_MAX (5 * FS_MINUTE)
/* A read error may pass, and an aggregator that refused a batch may be upgraded. */
#define RECONSIDER_INTERVAL (30 * FS_SECOND)
#define REFUSED_AGE_MAX (7 * FS_DAY)

FS_GAUGE(connected, "fleetstack_agent_connected", "1 if the aggregator took the last call, else 0.");
FS_COUNTER(failed_calls, "fleetstack_agent_failed_calls_total", "Calls that the aggregator did not take.");

struct fs_sender {
	struct fs_spool *spool;
	struct fs_rpc_client *client;
	char host_name[FS_NAME_MAX + 1];
	struct fs_known_stacks known;
	pthread_t thread;
	bool running;

	pthread_mutex_t mutex; /* guards all below */
	pthread_cond_t changed;
	struct fs_buffer status; /* packed; empty once delivered */
	uint64_t status_number;
	bool has_fresh, has_urgent; /* spooled since the current call began */
	bool calling, stopping, flushing;
	unsigned failures; /* in a row */
	struct fs_error *last_error;
	int64_t not_before, backlog_not_before, next_reconsidering, calling_since;
};

/* One call. */
struct delivery {
	struct fs_arena arena;
	struct fs_spool_entry *entry; /* may be NULL */
	Fs__AgentStatus *status;      /* may be NULL */
	uint64_t status_number;
	enum fs_spool_outcome outcome;
	bool reached; /* the aggregator took the call */
	int64_t retry_after;
};

static struct fs_error *push(struct fs_sender *sender, struct delivery *delivery, const Fs__Batch *batch,
			     bool *ret_stored)
{
	Fs__Batch wire;
	Fs__PushRequest request = FS__PUSH_REQUEST__INIT;
	request.status = delivery->status;
	request.batch = batch ? &wire : NULL;
	if (batch)
		FS_TRY(fs_known_stacks_omit(&sender->known, &delivery->arena, batch, &wire));
	struct fs_rpc_call call = { &fs__ingest__descriptor,
				    "Push",
				    &request.base,
				    FS_SENDER_CALL_TIMEOUT,
				    &delivery->arena,
				    NULL,
				    0 };
	struct fs_error *error = fs_rpc_call(sender->client, &call);
	delivery->retry_after = FS_MIN(call.retry_after, PAUSE_MAX);
	FS_TRY(error);
	const Fs__PushReply *reply = call.reply;
	*ret_stored = !reply->n_missing_stacks;
	if (batch && *ret_stored && !reply->duplicate)
		fs_known_stacks_learn(&sender->known, batch);
	return NULL;
}

/* Consumes `refusal`. */
static enum fs_spool_outcome set_aside(struct fs_error *refusal)
{
	fs_log_failure(FS_LOG_ERROR, "batch_refused", fs_error_wrap(refusal, "it stays on the spool"));
	return FS_SPOOL_SET_ASIDE;
}

/* Consumes `refusal`. A limit on size stays as it is, but a crash is worth any chance. */
static enum fs_spool_outcome judge_refused(const Fs__Batch *batch, struct fs_error *refusal)
{
	bool is_old = !batch->sealed || batch->sealed->wall_ns < fs_clock_wall() - REFUSED_AGE_MAX;
	if (batch->n_crashes || (!is_old && refusal->code != FS_LIMIT))
		return set_aside(fs_error_remedy(refusal, "upgrade the aggregator"));
	fs_log_failure(FS_LOG_ERROR, "batch_dropped", refusal);
	return FS_SPOOL_DAMAGED;
}

/* An error means "back off". A fault of the batch itself is dealt with here. */
static struct fs_error *deliver(struct fs_sender *sender, struct delivery *delivery)
{
	Fs__Batch *batch = NULL;
	struct fs_error *error =
		delivery->entry ? fs_spool_read(sender->spool, delivery->entry, &delivery->arena, &batch)
				: NULL;
	if (error && error->code != FS_NOMEM) {
		delivery->outcome = error->code == FS_MALFORMED || error->code == FS_GONE
					    ? FS_SPOOL_DAMAGED
					    : FS_SPOOL_SET_ASIDE;
		fs_log_failure(FS_LOG_WARNING, "batch_unreadable", error);
		return NULL;
	}
	bool stored = false;
	error = error ?: push(sender, delivery, batch, &stored);
	if (!error && !stored) {
		/* It has lost what it knew, or is another aggregator. */
		fs_known_stacks_fini(&sender->known);
		error = push(sender, delivery, batch, &stored);
	}
	if (!error && !stored)
		error = fs_error_new(FS_MALFORMED, "the aggregator misses stacks that the batch defines");
	if (error && batch && (error->code == FS_MALFORMED || error->code == FS_LIMIT)) {
		delivery->outcome = judge_refused(batch, error);
		return NULL;
	}
	/* A token that is bound to this host refuses what was sealed under an earlier name, and no more. */
	if (error && error->code == FS_DENIED && batch && batch->host &&
	    !fs_equal(batch->host->name, sender->host_name)) {
		delivery->outcome = set_aside(fs_error_wrap(error, "a batch of an earlier host name"));
		return NULL;
	}
	delivery->reached = !error;
	delivery->outcome = error ? FS_SPOOL_TRY_AGAIN : FS_SPOOL_DELIVERED;
	return error;
}

static bool has_backlog(const struct fs_sender *sender)
{
	struct fs_spool_usage usage = fs_spool_usage(sender->spool);
	return usage.batches > usage.set_aside;
}

static void take_status(struct fs_sender *sender, struct delivery *delivery)
{
	if (!sender->status.size ||
	    fs_failed(fs_message_unpack(&delivery->arena, &fs__agent_status__descriptor, sender->status.data,
					sender->status.size, &delivery->status)))
		return;
	struct fs_spool_usage usage = fs_spool_usage(sender->spool);
	bool others = usage.batches > (delivery->entry != NULL);
	delivery->status->spool_batches = usage.batches - (delivery->entry != NULL);
	delivery->status->spool_bytes = others ? usage.bytes : 0;
	delivery->status_number = sender->status_number;
}

/* False when the sender stops. */
static bool await_work(struct fs_sender *sender, struct delivery *delivery)
{
	FS_LOCK(&sender->mutex);
	while (!sender->stopping) {
		int64_t now = fs_clock_boot(), wake = sender->not_before;
		if (now >= sender->next_reconsidering && !sender->flushing) {
			fs_spool_reconsider(sender->spool);
			sender->next_reconsidering = now + RECONSIDER_INTERVAL;
		}
		if (now >= sender->not_before || sender->has_urgent) {
			delivery->entry = fs_spool_borrow(
				sender->spool, !sender->has_fresh && now < sender->backlog_not_before);
			sender->has_urgent = false;
			sender->calling = delivery->entry || sender->status.size;
			if (sender->calling) {
				sender->has_fresh = false;
				sender->calling_since = now;
				take_status(sender, delivery);
				return true;
			}
			wake = now < sender->backlog_not_before ? sender->backlog_not_before : FS_NEVER;
		}
		fs_wait_until(&sender->changed, &sender->mutex, wake);
	}
	return false;
}

static void log_outcome(const struct fs_sender *sender, const struct delivery *delivery,
			const struct fs_error *error)
{
	char text[FS_ERROR_TEXT_MAX];
	bool is_news = error && (!sender->last_error || sender->last_error->code != error->code);
	if (is_news && !sender->stopping && !sender->flushing)
		fs_log(FS_LOG_WARNING, "send_failed", "reports wait on the spool: %s",
		       fs_error_format(error, text));
	if (delivery->reached && sender->last_error)
		fs_log(FS_LOG_INFO, "send_resumed", "the aggregator answers again");
}

/* An aggregator that is away will be back, and the spool is for that. A refused token needs a person. */
static void tell_outcome(const struct fs_error *error)
{
	bool is_refused = error && (error->code == FS_UNAUTHENTICATED || error->code == FS_DENIED);
	if (is_refused || !error)
		fs_health_tell("uplink", error, FS_NEVER);
	fs_gauge(&connected, !error);
	fs_count(&failed_calls, error != NULL);
}

int64_t fs_sender_backoff(unsigned failures)
{
	return fs_backoff(failures, BACKOFF_FIRST, BACKOFF_LONGEST);
}

/* Takes `error`. */
static void record_outcome(struct fs_sender *sender, const struct delivery *delivery, struct fs_error *error)
{
	FS_LOCK(&sender->mutex);
	log_outcome(sender, delivery, error);
	int64_t now = fs_clock_boot();
	if (error || delivery->reached) {
		if (!sender->stopping)
			tell_outcome(error);
		fs_error_free(sender->last_error);
		sender->last_error = error;
		sender->failures = error ? sender->failures + 1 : 0;
		int64_t backoff = error ? fs_sender_backoff(sender->failures) : 0;
		sender->not_before = error ? now + FS_MAX(backoff, delivery->retry_after) : 0;
		sender->backlog_not_before = now + delivery->retry_after;
	}
	if (delivery->reached && delivery->status_number == sender->status_number)
		fs_buffer_fini(&sender->status);
	sender->calling = false;
	pthread_cond_broadcast(&sender->changed);
}

static void *run(void *context)
{
	struct fs_sender *sender = context;
	for (;;) {
		struct delivery delivery = { .outcome = FS_SPOOL_TRY_AGAIN };
		if (!await_work(sender, &delivery))
			return NULL;
		struct fs_error *error = deliver(sender, &delivery);
		if (delivery.entry)
			fs_spool_settle(sender->spool, delivery.entry, delivery.outcome);
		fs_arena_fini(&delivery.arena);
		record_outcome(sender, &delivery, error);
	}
}

struct fs_error *fs_sender_start(struct fs_spool *spool, const char *server,
				 const struct fs_credentials *credentials, const char *host_name,
				 struct fs_sender **ret)
{
	struct fs_sender *sender = calloc(1, sizeof *sender);
	FS_NEED(sender);
	sender->spool = spool;
	snprintf(sender->host_name, sizeof sender->host_name, "%s", host_name);
	pthread_mutex_init(&sender->mutex, NULL);
	pthread_cond_init(&sender->changed, NULL);
	struct fs_error *error = fs_rpc_client_open(server, credentials, &sender->client);
	int result = error ? 0 : pthread_create(&sender->thread, NULL, run, sender);
	error = result ? fs_error_os(result, "start the sender's thread") : error;
	sender->running = !error;
	if (error)
		fs_sender_stop(sender);
	else
		*ret = sender;
	return error;
}

void fs_sender_wake(struct fs_sender *sender, bool urgent)
{
	FS_LOCK(&sender->mutex);
	sender->has_urgent |= urgent;
	sender->has_fresh |= !urgent;
	pthread_cond_broadcast(&sender->changed);
}

struct fs_error *fs_sender_report(struct fs_sender *sender, const Fs__AgentStatus *status)
{
	FS_LOCK(&sender->mutex);
	fs_buffer_fini(&sender->status);
	sender->status_number++;
	pthread_cond_broadcast(&sender->changed);
	return fs_message_pack(&status->base, &sender->status);
}

struct fs_error *fs_sender_flush(struct fs_sender *sender, unsigned attempts, int64_t deadline)
{
	FS_LOCK(&sender->mutex);
	sender->flushing = true;
	sender->failures = 0;
	sender->not_before = 0;
	pthread_cond_broadcast(&sender->changed);
	while (sender->calling || sender->status.size || has_backlog(sender))
		if (sender->failures >= attempts ||
		    !fs_wait_until(&sender->changed, &sender->mutex, deadline))
			return fs_take(sender->last_error)
				       ?: fs_error_new(FS_TIMEOUT, "the aggregator did not take all in time");
	return NULL;
}

bool fs_sender_is_stuck(struct fs_sender *sender)
{
	FS_LOCK(&sender->mutex);
	return sender->calling && fs_clock_boot() - sender->calling_since > DELIVERY_TIME_MAX;
}

static void ask_to_stop(struct fs_sender *sender)
{
	FS_LOCK(&sender->mutex);
	sender->stopping = true;
	pthread_cond_broadcast(&sender->changed);
}

void fs_sender_stop(struct fs_sender *sender)
{
	if (!sender)
		return;
	if (sender->running) {
		ask_to_stop(sender);
		fs_rpc_client_cancel(sender->client);
		pthread_join(sender->thread, NULL);
	}
	fs_rpc_client_close(sender->client);
	fs_known_stacks_fini(&sender->known);
	fs_buffer_fini(&sender->status);
	fs_error_free(sender->last_error);
	free(sender);
}
