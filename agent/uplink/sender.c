#include "agent/uplink/sender.h"

#include <stdio.h>

#include "agent/uplink/courier.h"
#include "agent/uplink/known_stacks.h"
#include "common/base/clock.h"
#include "common/base/health.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/text.h"
#include "proto/labels.h"
#include "proto/rpc/line.h"

/* One delivery makes three calls at most. */
#define DELIVERY_TIME_MAX (4 * FS_PUSH_TIMEOUT)
/* A flush gives its profile and then its status, which can share a call. */
#define STATUS_WAIT (50 * FS_MILLISECOND)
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
	struct fs_numbering numbering;
	pthread_t thread;
	bool running;

	pthread_mutex_t mutex; /* guards all below */
	pthread_cond_t changed;
	struct fs_buffer status; /* packed; empty once delivered */
	uint64_t status_number;
	bool has_fresh, has_urgent; /* spooled since the current call began */
	bool calling, stopping, flushing;
	struct fs_pace pace;
	struct fs_error *last_error;
	int64_t fresh_since, next_reconsidering, calling_since;
};

/* One call. */
struct delivery {
	struct fs_arena arena;
	struct fs_spool_entry *entry; /* may be NULL */
	struct fs_push push;
	uint64_t status_number;
	enum fs_spool_outcome outcome;
	bool reached; /* the aggregator took the call */
};

static struct fs_error *push(struct fs_sender *sender, struct delivery *delivery, const Fs__Batch *batch,
			     bool *ret_stored)
{
	if (batch) {
		Fs__Batch *lean;
		FS_NEED(FS_ARENA_NEW(&delivery->arena, lean, 1));
		FS_TRY(fs_known_stacks_omit(&sender->known, &delivery->arena, batch, lean));
		delivery->push.batch = lean;
	}
	FS_TRY(fs_push(sender->client, &sender->numbering, &delivery->push));
	const Fs__PushReply *reply = delivery->push.reply;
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
					sender->status.size, &delivery->push.status)))
		return;
	struct fs_spool_usage usage = fs_spool_usage(sender->spool);
	bool others = usage.batches > (delivery->entry != NULL);
	delivery->push.status->spool_batches = usage.batches - (delivery->entry != NULL);
	delivery->push.status->spool_bytes = others ? usage.bytes : 0;
	delivery->status_number = sender->status_number;
}

static Fs__Priority priority_of(const struct fs_sender *sender, const struct fs_spool_entry *entry)
{
	if (entry && fs_spool_entry_has_crashes(entry))
		return FS__PRIORITY__URGENT;
	return sender->has_fresh || sender->status.size ? FS__PRIORITY__CURRENT : FS__PRIORITY__BACKLOG;
}

/* False when the sender stops. */
static bool await_work(struct fs_sender *sender, struct delivery *delivery)
{
	FS_LOCK(&sender->mutex);
	const struct fs_pace *pace = &sender->pace;
	while (!sender->stopping) {
		int64_t now = fs_clock_boot(), wake = pace->not_before;
		if (now >= sender->next_reconsidering && !sender->flushing) {
			fs_spool_reconsider(sender->spool);
			sender->next_reconsidering = now + RECONSIDER_INTERVAL;
		}
		if (sender->has_fresh && !sender->status.size && !sender->flushing)
			wake = FS_MAX(wake, sender->fresh_since + STATUS_WAIT);
		if (now >= wake || sender->has_urgent) {
			delivery->entry = fs_spool_borrow(
				sender->spool, !sender->has_fresh && now < pace->backlog_not_before);
			sender->has_urgent = false;
			sender->calling = delivery->entry || sender->status.size;
			delivery->push.priority = priority_of(sender, delivery->entry);
			/* If a crash has gone in its place, the profile is still to come. */
			sender->has_fresh &= delivery->push.priority == FS__PRIORITY__URGENT;
			if (sender->calling) {
				sender->calling_since = now;
				take_status(sender, delivery);
				return true;
			}
			wake = now < pace->backlog_not_before ? pace->backlog_not_before : FS_NEVER;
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

/* Takes `error`. */
static void record_outcome(struct fs_sender *sender, const struct delivery *delivery, struct fs_error *error)
{
	FS_LOCK(&sender->mutex);
	if (error || delivery->reached)
		fs_pace_note(&sender->pace, &delivery->push, error, fs_clock_boot());
	if (fs_push_is_put_off(&delivery->push, error)) {
		fs_count(&failed_calls, 1);
		fs_error_free(fs_take(error));
	}
	log_outcome(sender, delivery, error);
	if (error || delivery->reached) {
		if (!sender->stopping)
			tell_outcome(error);
		fs_error_free(sender->last_error);
		sender->last_error = error;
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
		struct delivery delivery = { .push.arena = &delivery.arena, .outcome = FS_SPOOL_TRY_AGAIN };
		if (!await_work(sender, &delivery))
			return NULL;
		struct fs_error *error = deliver(sender, &delivery);
		if (delivery.entry)
			fs_spool_settle(sender->spool, delivery.entry, delivery.outcome);
		fs_arena_fini(&delivery.arena);
		record_outcome(sender, &delivery, error);
	}
}

/* The long poll has found the aggregator again, so a crash need not wait for the back-off to end. */
static void on_connected(void *context)
{
	struct fs_sender *sender = context;
	FS_LOCK(&sender->mutex);
	sender->pace.not_before = 0;
	pthread_cond_broadcast(&sender->changed);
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
	/* Before the thread looks, or the host's first word might queue behind the fleet's backlog. */
	fs_sender_wake(sender, false);
	struct fs_sharing sharing = { sender->host_name, .on_connected = on_connected, .context = sender };
	struct fs_error *error = fs_rpc_client_open_shared(server, credentials, &sharing, &sender->client);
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
	if (!urgent && !sender->has_fresh)
		sender->fresh_since = fs_clock_boot();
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
	sender->pace.failures = 0;
	sender->pace.not_before = 0;
	pthread_cond_broadcast(&sender->changed);
	while (sender->calling || sender->status.size || has_backlog(sender))
		if (sender->pace.failures >= attempts ||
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
	fs_numbering_fini(&sender->numbering);
	fs_buffer_fini(&sender->status);
	fs_error_free(sender->last_error);
	free(sender);
}
